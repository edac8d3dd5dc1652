//! Text that something fills in before a manifest is applied.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use crate::read::Position;

/// Whether it holds a variable, a template's action, a reference of Argo CD's Vault plugin or a value that SOPS encrypted.
pub(crate) fn is_unfilled(text: &str) -> bool {
    static SIGNS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\$\{\w.*\}|\$[A-Z][A-Z0-9_]+|(?s)\{\{.*\}\}|<path:.+>|^ENC\[").expect("a fixed pattern")
    });
    SIGNS.is_match(text)
}

/// Whether it is a template's action that keeps a file from being read: one outside quotes and comments, or at the error.
pub(crate) fn is_template(file: &[u8], error: Option<Position>) -> bool {
    static ACTION: LazyLock<regex::bytes::Regex> =
        LazyLock::new(|| regex::bytes::Regex::new(r#"(?m-u)^[^"'\#\n]*\{[{%]"#).expect("a fixed pattern"));
    let line = error.and_then(|at| file.split(|byte| *byte == b'\n').nth(at.line() - 1));
    ACTION.is_match(file) || line.is_some_and(|line| line.windows(2).any(|pair| pair == b"{{"))
}

pub(crate) fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text
        .split_once('=')
        .filter(|(name, _)| name_length(name) == name.len().max(1))
        .ok_or("write it as VAR=value, with a name of letters, digits and underscores")?;
    Ok((name.into(), value.into()))
}

fn name_length(text: &str) -> usize {
    text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len())
}

#[derive(Debug, Default)]
pub(crate) struct Variables(pub HashMap<String, String>);

impl Variables {
    /// Fills `${VAR}` as Flux does, but leaves one that has no value as it is. With no variables at all, a default
    /// proves nothing.
    pub fn fill(&self, text: &str) -> String {
        // A default may hold another variable, but no deeper.
        static VARIABLE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\$?\$\{((?:[^{}]|\{[^{}]*\})*)\}").expect("a fixed pattern"));
        let filled = VARIABLE.replace_all(text, |found: &regex::Captures| {
            let is_left = self.0.is_empty() || found[0].starts_with("$$");
            (!is_left).then(|| self.value(&found[1])).flatten().unwrap_or_else(|| found[0].into())
        });
        filled.into()
    }

    fn value(&self, expression: &str) -> Option<String> {
        let (name, operation) = expression.split_at(name_length(expression));
        let value = self.0.get(name);
        if let Some(default) = [":=", ":-", "="].iter().find_map(|sign| operation.strip_prefix(sign)) {
            return Some(value.filter(|value| !value.is_empty()).cloned().unwrap_or_else(|| self.fill(default)));
        }
        let value = value?;
        // Operations with shell patterns are left unfilled.
        let is_literal = !operation.contains(['*', '?', '[', '$', '\\']);
        let (sign, operand) = operation.split_at(operation.find(|c| !"^,/#%:".contains(c)).unwrap_or(operation.len()));
        let (old, new) = operand.split_once('/').unwrap_or((operand, ""));
        Some(match is_literal.then_some(sign)? {
            "" if operand.is_empty() => value.clone(),
            "^^" => value.to_uppercase(),
            ",," => value.to_lowercase(),
            "#" | "##" => value.strip_prefix(operand).unwrap_or(value).into(),
            "%" | "%%" => value.strip_suffix(operand).unwrap_or(value).into(),
            "/" if !old.is_empty() => value.replacen(old, new, 1),
            "//" if !old.is_empty() => value.replace(old, new),
            ":" => {
                let (start, length) = operand.split_once(':').map_or((operand, None), |(a, b)| (a, Some(b)));
                let length = length.map_or(Ok(usize::MAX), str::parse).ok()?;
                value.chars().skip(start.parse().ok()?).take(length).collect()
            }
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_filled_as_flux_fills_them() {
        let variables = Variables(["A=Ab.c.d", "EMPTY="].map(|it| assignment(it).unwrap()).into());
        for (text, filled) in [
            ("x-${A}-${B}", "x-Ab.c.d-${B}"),
            ("${B:=${A}} ${A:-b} ${EMPTY:=e} ${B=}", "Ab.c.d Ab.c.d e "),
            ("${A/./-} ${A//./-} ${A%.d} ${A#Ab.}", "Ab-c.d Ab-c-d Ab.c c.d"),
            ("${A,,} ${A^^} ${A:3} ${A:0:2}", "ab.c.d AB.C.D c.d Ab"),
            ("$${A} $A ${A%%.*} ${}", "$${A} $A ${A%%.*} ${}"),
        ] {
            assert_eq!(variables.fill(text), filled);
        }
        assert_eq!(Variables::default().fill("${A:=b}"), "${A:=b}");
        assert!(["=a", "a", "a-b=c"].into_iter().all(|text| assignment(text).is_err()));
    }
}
