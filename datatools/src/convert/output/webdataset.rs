//! A sample as neighbouring files in a tar archive.

use infeed_catalog::{Sample, Values};
use infeed_formats::names::IMAGE;
use serde_json::{Map, Value};

use crate::convert::images::extension_for;
use crate::convert::plan::Plan;

const BLOCK: usize = 512;
/// What ends an archive.
pub const END: [u8; 2 * BLOCK] = [0; 2 * BLOCK];
/// A tar header has room for 100 bytes of name.
const LONGEST_SUFFIX: usize = 70;

/// The key is the sample's position, since an id may hold dots or slashes. The id is in its JSON.
pub fn encode(plan: &Plan, position: usize, sample: Sample) -> Vec<u8> {
    let (mut archive, mut fields) = (Vec::new(), Map::new());
    let mut add = |suffix: &str, bytes: &[u8]| {
        let mut header = tar::Header::new_ustar();
        header.set_path(format!("{position:09}.{suffix}")).expect("the name is short and plain");
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        header.set_cksum();
        archive.extend(header.as_bytes());
        archive.extend(bytes);
        archive.resize(archive.len().next_multiple_of(BLOCK), 0);
    };
    let images: Vec<_> = plan.catalog.images.iter().map(|name| plan.renamed(name)).collect();
    let label = plan.catalog.label.as_deref().map(|name| plan.renamed(name));
    for (name, values) in &sample.features {
        let json = if images.contains(&&**name) { None } else { values.to_json() };
        match (values, json) {
            (Values::Ints(labels), _) if Some(&**name) == label && labels.len() == 1 => {
                add("cls", labels[0].to_string().as_bytes());
            }
            (_, Some(Value::String(text))) if name == "txt" => add("txt", text.as_bytes()),
            (_, Some(json)) => drop(fields.insert(name.clone(), json)),
            (Values::Bytes(files), None) => {
                let is_main = name == IMAGE || images == [name];
                for (number, bytes) in files.iter().enumerate() {
                    let stem = match files.len() {
                        1 if is_main => String::new(),
                        1 => format!("{}.", plain(name)),
                        _ => format!("{}_{number}.", plain(name)),
                    };
                    add(&(stem + &extension_for(bytes)), bytes);
                }
            }
            (_, None) => unreachable!("numbers are always JSON"),
        }
    }
    add("json", Value::from(fields).to_string().as_bytes());
    archive
}

fn plain(name: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    name.chars().map(plain).take(LONGEST_SUFFIX).collect()
}
