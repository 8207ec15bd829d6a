//! Why a function does not compile.

use std::fmt;
use std::sync::Arc;

use penstock_graph::Location;

/// Something that does not compile, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// Completes "cannot compile ...".
    pub what: String,
    pub help: String,
}

impl Refusal {
    pub fn new(what: impl Into<String>) -> Refusal {
        Refusal {
            what: what.into(),
            help: "move it out of the compiled function, or run the function as plain Python".into(),
        }
    }

    pub fn help(self, help: impl Into<String>) -> Refusal {
        Refusal { help: help.into(), ..self }
    }

    pub fn at(self, location: Option<&Arc<Location>>) -> CompileError {
        CompileError { refusal: self, location: location.cloned() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CompileError {
    pub refusal: Refusal,
    pub location: Option<Arc<Location>>,
}

impl CompileError {
    /// The whole message, given the text of the line at the location.
    pub fn render(&self, line: &str) -> String {
        let mut message = format!("cannot compile {}\n", self.refusal.what);
        if let Some(location) = &self.location {
            message += &format!("  {}:{}, in {}\n", location.file, location.line, location.function);
            let (line, code) = (line.trim_end(), line.trim());
            let column = |byte: u32| {
                code[..code.floor_char_boundary((byte as usize).saturating_sub(line.len() - code.len()))]
                    .chars()
                    .count()
            };
            let (start, end) = (column(location.columns.0), column(location.columns.1));
            if !code.is_empty() {
                message += &format!(
                    "      {code}\n      {}{}\n",
                    " ".repeat(start),
                    "^".repeat(end.saturating_sub(start).max(1))
                );
            }
        }
        message + "help: " + &self.refusal.help
    }
}

impl fmt::Display for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(""))
    }
}

impl std::error::Error for CompileError {}
