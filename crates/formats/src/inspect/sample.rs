//! A feature's values, shortened for people to read.

use serde_json::Value as Json;

use crate::example::{Feature, ListKind};

const MOST_VALUES: usize = 8;
const MOST_CHARACTERS: usize = 60;

pub fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.chars().any(|c| c.is_control() && !c.is_whitespace()))
}

/// The first few values, then a string that counts the rest.
pub fn values(feature: &Feature<'_>) -> Json {
    let pieces = feature.pieces.iter();
    let mut shown: Vec<Json> = match feature.kind {
        Some(ListKind::Int64) => feature.integers().take(MOST_VALUES).map(Json::from).collect(),
        Some(ListKind::Float) => pieces.flat_map(|piece| piece.as_chunks().0).take(MOST_VALUES).map(float).collect(),
        _ => pieces.take(MOST_VALUES).map(|piece| string(piece).into()).collect(),
    };
    if feature.count() > MOST_VALUES {
        shown.push(format!("... {} more", feature.count() - MOST_VALUES).into());
    }
    shown.into()
}

fn float(bytes: &[u8; 4]) -> Json {
    // By way of text, so that 0.1 does not show as 0.10000000149011612.
    let text = format!("{:?}", f32::from_le_bytes(*bytes));
    text.parse().unwrap_or(Json::String(text))
}

fn string(bytes: &[u8]) -> String {
    match as_text(bytes) {
        Some(text) => match text.char_indices().nth(MOST_CHARACTERS) {
            Some((end, _)) => format!("{}... ({} bytes)", &text[..end], bytes.len()),
            None => text.into(),
        },
        None => format!("<{} bytes>", bytes.len()),
    }
}
