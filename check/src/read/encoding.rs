//! From bytes to text with `\n` line ends.

use std::io::Read;

use super::{Position, ReadError};

const MAX_MIB: u64 = 32;

/// One byte more than the limit, at most.
pub(crate) fn read_bytes(reader: impl Read) -> Result<Vec<u8>, ReadError> {
    let mut bytes = Vec::new();
    reader.take((MAX_MIB << 20) + 1).read_to_end(&mut bytes).map_err(ReadError::new)?;
    Ok(bytes)
}

pub(crate) fn decode(bytes: &[u8]) -> Result<String, ReadError> {
    if bytes.len() as u64 > MAX_MIB << 20 {
        return Err(ReadError::new(format!("larger than the limit of {MAX_MIB} MiB; split it into several files")));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // Joining files leaves byte-order marks at the start of later lines too.
    let text =
        text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{FEFF}", "\n");
    // No text holds a zero, but a file in any other wide encoding decodes to many.
    let Some(bad) = text.find(|c| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER)) else {
        return Ok(text);
    };
    let cause = "not valid UTF-8, nor UTF-16 with a byte-order mark; save the file as UTF-8";
    Err(ReadError::at(Position::START.after(&text[..bad]), cause))
}
