//! A spec as the Python code that makes it.

use serde_json::{Map, Value, json};

pub fn as_python(
    (format, sources): (&str, &[String]),
    fields: &Map<String, Value>,
    settings: &Value,
) -> String {
    let sources: Vec<_> = sources.iter().map(|source| literal(&json!(source))).collect();
    let uses_ops = fields.values().any(|field| field.get("ops").is_some());
    let mut lines = vec![
        format!("import infeed\n{}", if uses_ops { "from infeed import ops\n" } else { "" }),
        format!(
            "pipeline = infeed.Pipeline(\n    infeed.{format}({}),\n    fields={{",
            sources.join(", ")
        ),
    ];
    lines.extend(
        fields.iter().map(|(name, it)| format!("        {}: {},", json!(name), call("infeed", it))),
    );
    lines.push("    },".into());
    let settings = settings.as_object().into_iter().flatten();
    lines.extend(settings.map(|(name, value)| format!("    {name}={},", literal(value))));
    lines.join("\n") + "\n)\n"
}

/// A field or an op as the call that makes it.
fn call(module: &str, node: &Value) -> String {
    let arguments = node
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| !["type", "op"].contains(&key.as_str()));
    let arguments = arguments.map(|(key, value)| match &**key {
        "feature" | "ops" | "size" => literal(value),
        _ => format!("{key}={}", literal(value)),
    });
    let name = node["type"].as_str().or(node["op"].as_str()).unwrap_or_default();
    format!("{module}.{name}({})", arguments.collect::<Vec<_>>().join(", "))
}

/// JSON's strings and numbers are Python's too.
fn literal(value: &Value) -> String {
    match value {
        Value::Bool(flag) => if *flag { "True" } else { "False" }.into(),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(literal).collect::<Vec<_>>().join(", "))
        }
        Value::Object(_) => call("ops", value),
        other => other.to_string(),
    }
}
