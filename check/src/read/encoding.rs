//! From bytes to text with `\n` line ends.

use std::io::Read;

use super::{Position, ReadError};

const MAX_MIB: u64 = 32;

pub(crate) fn read_text(reader: impl Read) -> Result<String, ReadError> {
    let mut bytes = Vec::new();
    reader.take((MAX_MIB << 20) + 1).read_to_end(&mut bytes).map_err(ReadError::new)?;
    if bytes.len() as u64 > MAX_MIB << 20 {
        return Err(ReadError::new(format!("larger than the limit of {MAX_MIB} MiB; split it into several files")));
    }
    // Without a byte-order mark, the zero bytes of the first character give the encoding away.
    let text = match bytes[..] {
        [0xFF, 0xFE, 0, 0, ..] | [_, 0, 0, 0, ..] => utf32(&bytes, u32::from_le_bytes),
        [0, 0, ..] => utf32(&bytes, u32::from_be_bytes),
        [0xFF, 0xFE, ..] | [_, 0, ..] => utf16(&bytes, u16::from_le_bytes),
        [0xFE, 0xFF, ..] | [0, ..] => utf16(&bytes, u16::from_be_bytes),
        _ => utf8(&bytes),
    };
    match text {
        Ok(text) => Ok(tidy(&text)),
        Err(valid_start) => Err(ReadError::at(
            Position::START.after(&tidy(&valid_start)),
            "not valid UTF-8, UTF-16 or UTF-32 text; save the file as UTF-8",
        )),
    }
}

/// The text, or else the part of it before the first bad byte.
type Decoded = Result<String, String>;

/// As in kubectl, a stray byte becomes U+FFFD, so a comment saved in a legacy code page does no harm.
fn utf8(bytes: &[u8]) -> Decoded {
    let text = String::from_utf8_lossy(bytes);
    match text.split_once('\0') {
        Some((start, _)) => Err(start.to_owned()),
        None => Ok(text.into_owned()),
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Decoded {
    let (units, rest) = bytes.as_chunks();
    collect(char::decode_utf16(units.iter().copied().map(unit)).map(Result::ok), rest)
}

fn utf32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> Decoded {
    let (units, rest) = bytes.as_chunks();
    collect(units.iter().copied().map(unit).map(char::from_u32), rest)
}

fn collect(characters: impl Iterator<Item = Option<char>>, leftover: &[u8]) -> Decoded {
    let mut text = String::new();
    for character in characters {
        match character {
            None | Some('\0') => return Err(text),
            Some(character) => text.push(character),
        }
    }
    if leftover.is_empty() { Ok(text) } else { Err(text) }
}

/// Joining files leaves byte-order marks at the start of later lines too.
fn tidy(text: &str) -> String {
    text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{FEFF}", "\n")
}
