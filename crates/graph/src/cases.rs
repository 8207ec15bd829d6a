//! Tests as text: a graph in, a graph out. `BLESS=1 cargo test` rewrites the part under `----`.
//!
//! ```text
//! ## cancel: two negations are none
//! input %x
//! %0 = Negate %x
//! %1 = Negate %0
//! Return %1
//! ----
//! input %x
//! Return %x
//! ```
//!
//! The word before the colon says what to apply. Each guard that stops a rule adds a line `declined: <reason>`, the
//! graph is left out when nothing changed, and a failure reads `error: <message>`.

use std::fs;
use std::path::Path;

use crate::{Dialect, Error, Graph, Report, compare};

type Transform<'a> = &'a dyn Fn(&str, &mut Graph) -> Result<Report, Error>;
type Check<'a> = &'a dyn Fn(&Graph, &Graph) -> Result<(), String>;

/// Runs the cases of every `.txt` file in `folder`, and panics with a list of those that fail.
///
/// `transform` applies what a case names. `same_results` runs the graphs from before and after, so that a blessed
/// mistake still fails.
pub fn run(folder: impl AsRef<Path>, dialect: &dyn Dialect, transform: Transform<'_>, same_results: Check<'_>) {
    let bless = std::env::var_os("BLESS").is_some();
    let entries = fs::read_dir(folder).expect("the folder of cases exists");
    let (mut failures, mut count) = (Vec::new(), 0);
    for path in entries.flatten().map(|entry| entry.path()).filter(|path| path.extension() == Some("txt".as_ref())) {
        let text = format!("\n{}", fs::read_to_string(&path).expect("a file of cases is text"));
        let mut blessed = Vec::new();
        for case in text.split("\n## ").skip(1) {
            count += 1;
            let (title, body) = case.split_once('\n').unwrap_or((case, ""));
            let (input, expected) = body.split_once("----").unwrap_or((body, ""));
            let name = title.split(':').next().unwrap_or(title);
            let mut fail = |why: String| failures.push(format!("{}: {title}\n{why}", path.display()));
            let actual = outcome(name, input, dialect, transform, same_results).unwrap_or_else(|why| {
                fail(why);
                expected.to_string()
            });
            if !bless && actual.trim() != expected.trim() {
                fail(format!("expected:\n{}\nfound:\n{}", expected.trim(), actual.trim()));
            }
            blessed.push(format!("## {title}\n{}\n----\n{}\n", input.trim_end(), actual.trim()));
        }
        if bless {
            fs::write(&path, blessed.join("\n")).expect("a file of cases is writable");
        }
    }
    assert!(count > 0, "there are no cases");
    assert!(failures.is_empty(), "{} of {count} cases failed\n\n{}", failures.len(), failures.join("\n\n"));
}

fn outcome(
    name: &str,
    input: &str,
    dialect: &dyn Dialect,
    transform: Transform<'_>,
    same_results: Check<'_>,
) -> Result<String, String> {
    let transformed = Graph::parse(input, dialect).and_then(|before| {
        let mut after = before.clone();
        transform(name, &mut after).map(|report| (before, after, report))
    });
    let (before, after, report) = match transformed {
        Ok(transformed) => transformed,
        Err(error) => return Ok(format!("error: {error}")),
    };
    let text = after.to_string();
    let reparsed =
        Graph::parse(&text, dialect).map_err(|why| format!("the result does not read back: {why}\n{text}"))?;
    if reparsed.to_string() != text {
        return Err(format!("the result reads back differently:\n{text}\n{reparsed}"));
    }
    same_results(&before, &after).map_err(|why| format!("the results changed: {why}\n{text}"))?;
    let declined: String = report.declined.iter().map(|declined| format!("declined: {}\n", declined.reason)).collect();
    let unchanged = !declined.is_empty() && compare(&before, &after).is_ok();
    Ok(if unchanged { declined } else { text + &declined })
}
