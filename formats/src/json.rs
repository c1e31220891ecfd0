//! JSON objects as features.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use crate::Cell;
use crate::names::column_name;

/// Rewrites the `NaN` and `Infinity` that Python puts in JSON as a gap, and as a number that
/// is infinite as `float32`.
pub fn mend_python_numbers(text: &str) -> Cow<'_, str> {
    // Strings are matched too, so that the words stay as they are inside them.
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""(?:[^"\\\n]|\\.)*"|NaN|-?Infinity"#).expect("the pattern is valid")
    });
    if !["NaN", "Infinity"].iter().any(|word| text.contains(word)) {
        return text.into();
    }
    let mend = |found: &Captures| match &found[0] {
        "NaN" => "null".to_owned(),
        "Infinity" => "1e300".to_owned(),
        "-Infinity" => "-1e300".to_owned(),
        string => string.to_owned(),
    };
    TOKEN.replace_all(text, mend)
}

/// Calls `visit` with each value's feature, the value, and whether it is in a list. An empty list
/// gives no value. Nested keys are joined with `/`, and nested lists are laid end to end. A null
/// in a list keeps its place, as does a key that only some of a list's objects have.
pub fn flatten(object: &Value, visit: &mut impl FnMut(&str, Option<Cell>, bool)) {
    flatten_as("", object, false, visit);
}

fn flatten_as(
    name: &str,
    value: &Value,
    in_list: bool,
    visit: &mut impl FnMut(&str, Option<Cell>, bool),
) {
    let digits;
    let cell = match value {
        Value::Null if in_list => Cell::GAP,
        Value::Null => return,
        Value::Object(fields) => {
            let separator = if name.is_empty() { "" } else { "/" };
            for (key, value) in fields {
                flatten_as(
                    &format!("{name}{separator}{}", column_name(key)),
                    value,
                    in_list,
                    visit,
                );
            }
            return;
        }
        Value::Array(items) if items.is_empty() => return visit(name, None, true),
        Value::Array(items) => {
            let keys = items.iter().filter_map(Value::as_object).flat_map(|it| it.keys());
            let keys: BTreeSet<_> = keys.collect();
            if keys.is_empty() {
                return items.iter().for_each(|item| flatten_as(name, item, true, visit));
            }
            let columns = keys
                .into_iter()
                .map(|key| (key.clone(), items.iter().map(|it| it[key].clone()).collect()));
            return flatten_as(name, &Value::Object(columns.collect()), true, visit);
        }
        Value::Bool(flag) => Cell::Int((*flag).into()),
        Value::String(text) if text.trim().is_empty() && !in_list => return,
        Value::String(text) => Cell::Text(text.as_bytes()),
        Value::Number(number) => match (number.as_i64(), number.as_f64()) {
            (Some(int), _) => Cell::Int(int),
            (None, Some(float)) if number.is_f64() => Cell::Float(float),
            _ => {
                digits = number.to_string();
                Cell::Text(digits.as_bytes())
            }
        },
    };
    visit(name, Some(cell), in_list);
}
