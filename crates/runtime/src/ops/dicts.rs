//! Dict displays, `del d[key]`, and the methods that only dicts have.

use penstock_graph::{Effects, Op};

use super::index::iterate;
use crate::def::ops;
use crate::dict::key_error;
use crate::error::{ensure, error};
use crate::ufunc::CHANGING_A_LIST;
use crate::{Context, Def, Dict, DictView, OnDicts, Part, Result, Ty, Value, Yields};

/// Whether the op works on nothing but dicts. It checks its receiver itself, and never writes an array.
pub fn is_for_dicts(op: &Op) -> bool {
    OPS.contains(&op)
}

fn receiver<'a>(value: &'a Value, method: &str) -> Result<&'a Dict> {
    match value {
        Value::Dict(dict) => Ok(dict),
        Value::List(_) if method == "pop" => Err(error!(Unsupported, "{CHANGING_A_LIST}")),
        _ => Err(error!(Attribute, "'{}' object has no attribute '{method}'", value.type_name())),
    }
}

fn view(value: &Value, part: Part) -> Result<Value> {
    receiver(value, part.name()).map(|dict| DictView::of(dict, part))
}

fn update(cx: &mut Context, dict: &Value, source: &Value) -> Result<Value> {
    let dict = receiver(dict, "update")?;
    if let Some(entries) = source.entries() {
        cx.work(16 * entries.len())?;
        return entries.iter().try_for_each(|(key, value)| dict.insert(key, value)).map(|()| Value::None);
    }
    // Gathered first, since the source may be a view of the dict itself.
    for pair in iterate(source)?.collect::<Vec<_>>() {
        cx.work(16)?;
        let pair: Vec<Value> = iterate(&pair)?.take(3).collect();
        ensure!(pair.len() == 2, Value, "an element of a dictionary update sequence must have length 2");
        dict.insert(&pair[0], &pair[1])?;
    }
    Ok(Value::None)
}

const READ: Def = Def { infer: |_| Some(Ty::Any), yields: Yields::Alias, ..Def::BASE };
const CHANGE: Def = Def {
    effects: Effects::READS.and(Effects::WRITES).and(Effects::RAISES),
    on_dicts: OnDicts::Stores,
    refuses: |types| matches!(types[0], Ty::List(_)).then_some(CHANGING_A_LIST),
    ..READ
};

ops! {
    /// `{key: value, ...}`, with keys and values in turn.
    MAKE_DICT = Dict("...") {
        effects: Effects::RAISES,
        eval: |_, inputs| {
            let (pairs, rest) = inputs.as_chunks();
            ensure!(rest.is_empty(), Type, "the last key of a dict has no value");
            pairs.iter().try_for_each(|[key, _]| Dict::check_key(key))?;
            Ok(Value::dict(pairs.iter().cloned().map(|[key, value]| (key, value))))
        },
        on_dicts: OnDicts::Gathers,
        ..READ
    }
    /// What `**other` does in a display.
    DICT_MERGE = DictMerge("d, other") {
        eval: |cx, inputs| {
            ensure!(matches!(inputs[1], Value::Dict(_)), Type, "'{}' object is not a mapping", inputs[1].type_name());
            update(cx, &inputs[0], &inputs[1])
        },
        infer: |_| Some(Ty::NONE),
        ..CHANGE
    }
    /// Stores the entries of a dict, or a sequence of pairs.
    DICT_UPDATE = DictUpdate("d, other=()") {
        calls: &[".update()"],
        eval: |cx, inputs| update(cx, &inputs[0], &inputs[1]),
        infer: |_| Some(Ty::NONE),
        ..CHANGE
    }
    /// `del d[key]`.
    DELETE_ITEM = DeleteItem("d, key") {
        eval: |_, inputs| match &inputs[0] {
            Value::Dict(dict) => dict.remove(&inputs[1])?.map(|_| Value::None).ok_or_else(|| key_error(&inputs[1])),
            Value::List(_) => Err(error!(Unsupported, "{CHANGING_A_LIST}")),
            Value::Array(_) => Err(error!(Value, "cannot delete array elements")),
            other => Err(error!(Type, "'{}' object doesn't support item deletion", other.type_name())),
        },
        infer: |_| Some(Ty::NONE),
        ..CHANGE
    }
    /// The value of a key, or else the default.
    DICT_GET = DictGet("d, key, default=None") {
        calls: &[".get()"],
        eval: |_, inputs| Ok(receiver(&inputs[0], "get")?.get(&inputs[1])?.unwrap_or_else(|| inputs[2].clone())),
        ..READ
    }
    /// The same, and a default that is used is also stored.
    DICT_SET_DEFAULT = DictSetDefault("d, key, default=None") {
        calls: &[".setdefault()"],
        eval: |_, inputs| {
            let dict = receiver(&inputs[0], "setdefault")?;
            dict.get(&inputs[1])?.map_or_else(|| dict.insert(&inputs[1], &inputs[2]).map(|()| inputs[2].clone()), Ok)
        },
        ..CHANGE
    }
    /// Removes a key and gives its value. `default` is a tuple, which is empty if there is none.
    DICT_POP = DictPop("d, key, *default") {
        calls: &[".pop()"],
        eval: |_, inputs| {
            let (dict, default) = (receiver(&inputs[0], "pop")?, inputs[2].one_or_many());
            ensure!(default.len() <= 1, Type, "pop expected at most 2 arguments, got {}", default.len() + 1);
            dict.remove(&inputs[1])?.or_else(|| default.first().cloned()).ok_or_else(|| key_error(&inputs[1]))
        },
        ..CHANGE
    }
    /// A view of the keys.
    DICT_KEYS = DictKeys("d") { calls: &[".keys()"], eval: |_, inputs| view(&inputs[0], Part::Keys), ..READ }
    /// A view of the values.
    DICT_VALUES = DictValues("d") { calls: &[".values()"], eval: |_, inputs| view(&inputs[0], Part::Values), ..READ }
    /// A view of the pairs.
    DICT_ITEMS = DictItems("d") { calls: &[".items()"], eval: |_, inputs| view(&inputs[0], Part::Items), ..READ }
}
