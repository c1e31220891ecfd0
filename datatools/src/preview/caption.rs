//! The text under a sample.

use infeed_engine::{Names, Role};

use super::values::{named, number_text, numbers, texts};
use super::{Sheet, Values};

/// The record's id, and a line for each field that is not drawn.
pub(super) fn lines(sheet: &Sheet, slot: usize) -> Vec<String> {
    let fields = sheet.fields.iter().filter_map(|field| {
        let text = match (field.role, field.values) {
            (Role::OneHot, Values::Array(tensor)) if tensor.shape().len() == 2 => {
                classes(&numbers(tensor, slot), &field.names)
            }
            (Role::OneHot | Role::Values, _) => {
                // Tokens that are single characters have their own spaces.
                let is_spelt = field.names.names.iter().any(|name| name == " ");
                texts(field, slot, sheet.valid.len()).join(if is_spelt { "" } else { " " })
            }
            _ => return None,
        };
        Some(format!("{}: {text}", field.name))
    });
    std::iter::once(format!("record {}", sheet.ids[slot])).chain(fields).collect()
}

/// The classes that stand above the smoothing, heaviest first, with their weights unless whole.
fn classes(weights: &[f64], names: &Names) -> String {
    let floor = weights.iter().copied().fold(f64::INFINITY, f64::min);
    let is_shown =
        |&(_, &weight): &(usize, &f64)| weight > floor || (weights.len() <= 2 && weight > 0.0);
    let mut classes: Vec<_> = weights.iter().enumerate().filter(is_shown).collect();
    classes.sort_by(|a, b| b.1.total_cmp(a.1));
    let text = |(class, &weight): (usize, &f64)| match weight {
        1.0 => named(class as f64, names),
        _ => format!(
            "{}={}",
            named(class as f64, names),
            number_text(weight).trim_start_matches('0')
        ),
    };
    classes.into_iter().map(text).collect::<Vec<_>>().join(" ")
}

pub(super) fn shortened(line: &str, characters: usize) -> String {
    if line.chars().count() <= characters {
        return line.into();
    }
    line.chars().take(characters - 2).chain("..".chars()).collect()
}

#[cfg(test)]
mod tests {
    use infeed_tensor::Array;

    use super::super::Shown;
    use super::*;

    #[test]
    fn soft_labels_show_only_the_classes_that_were_mixed() {
        let classes = |weights: &[f64]| classes(weights, &Names::default());
        assert_eq!(classes(&[0.0, 1.0, 0.0]), "1");
        assert_eq!(classes(&[0.25, 0.05, 0.65, 0.05]), "2=.65 0=.25");
        assert_eq!(classes(&[0.3, 0.7]), "1=.70 0=.30");
    }

    #[test]
    fn classes_and_tokens_are_shown_by_name() {
        let line = |names: &[&str], first, role, values: &[i32]| {
            let names = Names { first, names: names.iter().map(|&it| it.into()).collect() };
            let array = Array::from_slice(&[1, values.len()], values).unwrap();
            let field = Shown { name: "x", role, values: Values::Array(&array), names };
            lines(&Sheet { fields: vec![field], valid: &[true], ids: &[0] }, 0).remove(1)
        };
        assert_eq!(line(&["cat", "dog"], 1, Role::Values, &[2, 1, 0, 3]), "x: dog cat 0 3");
        assert_eq!(line(&["cat", "dog", "eel"], 0, Role::OneHot, &[1, 0, 1]), "x: cat eel");
        assert_eq!(line(&[" ", "a", "b"], 0, Role::Values, &[1, 2, 0, 1]), "x: ab a");
    }
}
