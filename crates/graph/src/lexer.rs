//! Splits the text form into tokens.

use crate::Error;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Token<'a> {
    /// A name or a number.
    Word(&'a str),
    Quoted(String),
    Sign(char),
    LineEnd,
    End,
}

fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '-' | '+')
}

/// Whether `text` reads back as a name without quotes.
pub(crate) fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && text.chars().all(is_word_char)
}

pub(crate) struct Lexer<'a> {
    text: &'a str,
    /// Where `token` starts and ends.
    span: (usize, usize),
    pub token: Token<'a>,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Result<Lexer<'a>, Error> {
        let mut lexer = Lexer { text, span: (0, 0), token: Token::End };
        lexer.advance()?;
        Ok(lexer)
    }

    pub fn position(&self) -> usize {
        self.span.0
    }

    pub fn error_at(&self, position: usize, message: impl std::fmt::Display) -> Error {
        let before = &self.text[..position];
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        Error(format!("line {}, column {column}: {message}", before.matches('\n').count() + 1))
    }

    pub fn expected(&self, what: &str) -> Error {
        let found = match self.token {
            Token::LineEnd => "the end of the line".to_string(),
            Token::End => "the end of the text".to_string(),
            _ => format!("`{}`", &self.text[self.span.0..self.span.1]),
        };
        self.error_at(self.span.0, format!("expected {what}, found {found}"))
    }

    /// Moves on, and gives the token that was current.
    pub fn advance(&mut self) -> Result<Token<'a>, Error> {
        let mut rest = self.text[self.span.1..].trim_start_matches([' ', '\t', '\r']);
        if rest.starts_with('#') {
            rest = &rest[rest.find('\n').unwrap_or(rest.len())..];
        }
        let start = self.text.len() - rest.len();
        let (token, len) = match rest.chars().next() {
            None => (Token::End, 0),
            Some('\n') => (Token::LineEnd, 1),
            Some('"') => {
                unquote(rest).ok_or_else(|| self.error_at(start, "a string is not closed, or has a bad escape"))?
            }
            Some(c) if is_word_char(c) => {
                let len = rest.find(|c| !is_word_char(c)).unwrap_or(rest.len());
                (Token::Word(&rest[..len]), len)
            }
            Some(c) => (Token::Sign(c), c.len_utf8()),
        };
        self.span = (start, start + len);
        Ok(std::mem::replace(&mut self.token, token))
    }

    pub fn eat(&mut self, sign: char) -> Result<bool, Error> {
        let found = self.token == Token::Sign(sign);
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    pub fn expect(&mut self, sign: char) -> Result<(), Error> {
        if self.eat(sign)? { Ok(()) } else { Err(self.expected(&format!("`{sign}`"))) }
    }

    pub fn name(&mut self, what: &str) -> Result<String, Error> {
        let name = match &self.token {
            Token::Word(word) => word.to_string(),
            Token::Quoted(text) => text.clone(),
            _ => return Err(self.expected(what)),
        };
        self.advance()?;
        Ok(name)
    }
}

/// Reads the string that `text` starts with, in the escapes of Rust's `{:?}`, and gives its length in `text`.
fn unquote(text: &str) -> Option<(Token<'static>, usize)> {
    let mut chars = text[1..].chars();
    let mut content = String::new();
    loop {
        content.push(match chars.next()? {
            '"' => return Some((Token::Quoted(content), text.len() - chars.as_str().len())),
            '\n' => return None,
            '\\' => match chars.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                '0' => '\0',
                'u' => {
                    let (digits, rest) = chars.as_str().strip_prefix('{')?.split_once('}')?;
                    chars = rest.chars();
                    char::from_u32(u32::from_str_radix(digits, 16).ok()?)?
                }
                c @ ('"' | '\'' | '\\') => c,
                _ => return None,
            },
            c => c,
        });
    }
}
