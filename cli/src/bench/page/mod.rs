//! The report as one HTML page, with no scripts and nothing to fetch.

mod charts;

use super::report::Report;
use super::summary::{self, Section};
use crate::text::{number, percent};

const STYLE: &str = include_str!("style.css");

pub fn render(report: &Report) -> String {
    let list = |class: &str, title: &str, items: Vec<&String>| {
        let items: String = items.iter().map(|text| format!("<li>{}</li>", prose(text))).collect();
        if items.is_empty() {
            items
        } else {
            format!("<aside class=\"{class}\"><h2>{title}</h2><ul>{items}</ul></aside>")
        }
    };
    let tables = summary::figures(report).into_iter().chain(summary::sweep(report));
    format!(
        "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{program}: {source}</title>\n<style>\n{STYLE}</style></head>\n<body><main>\n\
         <p class=\"source\">{program}: {source}</p>\n\
         <h1>Bottleneck: {bottleneck}</h1>\n<p class=\"verdict\">{verdict}</p>\n\
         <div class=\"tiles\">{tiles}</div>\n{advice}\n{warnings}\n\
         <div class=\"grid\">\n{curve}\n{stages}\n{timeline}\n{tables}\n</div></main></body></html>\n",
        program = if report.in_python { "infeed.diagnose" } else { "pipeline-bench" },
        source = escape(&report.dataset.inputs[0]),
        bottleneck = summary::name(report.bottleneck),
        verdict = prose(&report.verdict),
        tiles = tiles(report),
        advice = list(
            "advice",
            "What would help",
            report.advice.iter().map(|advice| &advice.text).collect()
        ),
        warnings = list("warnings", "Notes", report.warnings.iter().collect()),
        curve = if report.sweep.is_empty() { String::new() } else { charts::curve(report) },
        stages = charts::stages(&report.feed.later),
        timeline = charts::timeline(report),
        tables = tables.map(|section| table(&section)).collect::<String>(),
    )
}

fn tiles(report: &Report) -> String {
    let feed = &report.feed;
    let mut tiles =
        vec![(Some(number(feed.later.samples_per_second)), "samples/s from the feed".into())];
    let mark = if report.is_modelled() { " (modelled)" } else { "" };
    tiles.extend(match &report.device {
        Some(device) => vec![
            (
                Some(number(device.capacity_samples_per_second)),
                format!("samples/s the device could take{mark}"),
            ),
            (Some(percent(device.fed.busy_fraction)), format!("device busy{mark}")),
            (device.duty_cycle.map(percent), "busy by its own counters".into()),
            (device.mxu_utilization.map(percent), format!("MXU utilisation{mark}")),
            (
                device.mxu_utilization_with_perfect_feed.map(percent),
                format!("MXU with a perfect feed{mark}"),
            ),
        ],
        None => vec![
            (
                Some(number(feed.first_pass.samples_per_second)),
                "samples/s in the first pass".into(),
            ),
            (Some(number(feed.later.samples_per_core_second)), "samples/s per core".into()),
        ],
    });
    let tile = |(value, label): (Option<String>, String)| {
        Some(format!("<div><b>{}</b>{label}</div>", value?))
    };
    tiles.into_iter().filter_map(tile).collect()
}

fn table(section: &Section) -> String {
    let row = |(label, value): &(String, String)| {
        format!("<tr><th>{}</th><td>{}</td></tr>", escape(label), escape(value))
    };
    let rows: String = section.rows.iter().map(row).collect();
    format!("<section><h2>{}</h2><table>{rows}</table></section>\n", escape(&section.title))
}

/// Text in which backticks mark code.
fn prose(text: &str) -> String {
    let part = |(index, part)| match index % 2 {
        0 => escape(part),
        _ => format!("<code>{}</code>", escape(part)),
    };
    text.split('`').enumerate().map(part).collect()
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
