//! Python's dicts and lists to the engine's specs and back.
//!
//! They pass through TOML's tree rather than JSON's, which has no place for `default=nan`.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString};
use serde::Serialize;
use serde::de::DeserializeOwned;
use toml::Value;

use crate::errors::SpecError;

/// Reads and validates a spec, or a part of one.
pub fn from_python<T: DeserializeOwned>(object: &Bound<'_, PyAny>) -> PyResult<T> {
    serde_path_to_error::deserialize(to_tree(object, "the spec")?).map_err(|error| {
        let message = error.inner().message();
        SpecError::new_err(match error.path().iter().next() {
            Some(_) => format!("{}: {message}", error.path()),
            None => message.into(),
        })
    })
}

/// A spec as dicts and lists.
pub fn to_python<'py>(py: Python<'py>, spec: &impl Serialize) -> PyResult<Bound<'py, PyAny>> {
    from_tree(py, Value::try_from(spec).map_err(|error| SpecError::new_err(error.to_string()))?)
}

/// A report as dicts and lists.
pub fn report<'py>(py: Python<'py>, report: &impl Serialize) -> PyResult<Bound<'py, PyAny>> {
    let text = serde_json::to_string(report);
    let text = text.map_err(|error| pyo3::exceptions::PyValueError::new_err(error.to_string()))?;
    py.import("json")?.call_method1("loads", (text,))
}

fn to_tree(object: &Bound<'_, PyAny>, key: &str) -> PyResult<Value> {
    let refuse = |why: &str| SpecError::new_err(format!("{key} cannot be {object:?}: {why}"));
    if let Ok(flag) = object.cast::<PyBool>() {
        Ok(flag.is_true().into())
    } else if object.is_instance_of::<PyInt>() {
        Ok(object.extract::<i64>().map_err(|_| refuse("it must be below 2^63"))?.into())
    } else if let Ok(number) = object.cast::<PyFloat>() {
        Ok(number.value().into())
    } else if let Ok(text) = object.cast::<PyString>() {
        Ok(text.to_str().map_err(|_| refuse("it is not valid Unicode"))?.into())
    } else if let Ok(list) = object.cast::<PyList>() {
        list.iter().map(|item| to_tree(&item, key)).collect::<PyResult<_>>().map(Value::Array)
    } else if let Ok(dict) = object.cast::<PyDict>() {
        let entry = |(name, value): (Bound<'_, PyAny>, Bound<'_, PyAny>)| {
            let name: String = name.extract().map_err(|_| refuse("its keys must be text"))?;
            to_tree(&value, &name).map(|value| (name, value))
        };
        dict.iter().map(entry).collect::<PyResult<_>>().map(Value::Table)
    } else {
        Err(refuse("a spec holds only numbers, text and lists of them"))
    }
}

fn from_tree(py: Python<'_>, value: Value) -> PyResult<Bound<'_, PyAny>> {
    match value {
        Value::Boolean(flag) => flag.into_bound_py_any(py),
        Value::Integer(number) => number.into_bound_py_any(py),
        Value::Float(number) => number.into_bound_py_any(py),
        Value::String(text) => text.into_bound_py_any(py),
        Value::Datetime(time) => time.to_string().into_bound_py_any(py),
        Value::Array(items) => {
            let items = items.into_iter().map(|item| from_tree(py, item));
            items.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
        Value::Table(table) => {
            let dict = PyDict::new(py);
            for (name, value) in table {
                dict.set_item(name, from_tree(py, value)?)?;
            }
            Ok(dict.into_any())
        }
    }
}
