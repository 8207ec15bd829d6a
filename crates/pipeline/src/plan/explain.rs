//! A plan in words.

use std::fmt::Display;

use super::Dataset;
use crate::{Result, config};

fn section(title: &str, body: impl Display) -> String {
    body.to_string().lines().fold(format!("{title}:\n"), |text, line| text + "  " + line + "\n")
}

impl Dataset {
    /// The plan as written and as it will run, and each rule that fired or declined.
    pub fn explain(&self) -> Result<String> {
        let mut sections = vec![section("Plan as written", self.graph())];
        let (graph, report) = self.optimized_graph()?;
        if !config::get().optimize {
            sections.push("Rewrites are switched off.\n".into());
        } else if report == Default::default() {
            sections.push("No rule applies.\n".into());
        } else {
            if !report.fired.is_empty() {
                sections.push(section("Plan as it runs", graph));
            }
            sections.push(section("Rules", report));
        }
        sections.extend(self.uneven_steps().map(|warning| section("Warning", warning)));
        Ok(sections.join("\n"))
    }
}
