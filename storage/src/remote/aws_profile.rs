//! The settings in `~/.aws/credentials` and `~/.aws/config`, which `object_store` does not read.

use std::collections::HashMap;
use std::path::PathBuf;
use std::{env, fs};

/// The settings of the profile that `AWS_PROFILE` names, or of the default one.
pub fn read() -> HashMap<String, String> {
    let profile = env::var("AWS_PROFILE").unwrap_or_else(|_| "default".into());
    let text = |variable, name| {
        let usual = || Some(env::home_dir()?.join(".aws").join(name));
        fs::read_to_string(env::var_os(variable).map(PathBuf::from).or_else(usual)?).ok()
    };
    let files =
        [text("AWS_CONFIG_FILE", "config"), text("AWS_SHARED_CREDENTIALS_FILE", "credentials")];
    files.iter().flatten().flat_map(|text| section(text, &profile)).collect()
}

fn section(text: &str, profile: &str) -> Vec<(String, String)> {
    let mut settings = Vec::new();
    let mut is_inside = false;
    for line in text.trim_start_matches('\u{feff}').lines().map(str::trim) {
        if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            is_inside = name.trim().trim_start_matches("profile ").trim() == profile;
        } else if is_inside && let Some((key, value)) = line.split_once('=') {
            settings.push((key.trim().to_ascii_lowercase(), value.trim().to_owned()));
        }
    }
    settings
}
