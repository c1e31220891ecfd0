//! The timeline in the Trace Event Format, which Perfetto opens.

use serde_json::json;

use super::report::Moment;

pub fn render(timeline: &[Moment], modelled: bool) -> String {
    let process = if modelled { "pipeline-bench (device modelled)" } else { "pipeline-bench" };
    let mut events =
        vec![json!({"ph": "M", "name": "process_name", "pid": 1, "args": {"name": process}})];
    for (track, name) in Moment::TRACKS.into_iter().enumerate() {
        let tid = track + 1;
        events.push(
            json!({"ph": "M", "name": "thread_name", "pid": 1, "tid": tid, "args": {"name": name}}),
        );
        // Slices on one track may not overlap, but an upload can be queued behind another.
        let mut free = 0;
        for moment in timeline {
            let Some(span) = &moment.spans[track] else { continue };
            let [start, end] =
                [span.start, span.end].map(|seconds| ((seconds * 1e6) as u64).max(free));
            free = end;
            events.push(json!({
                "ph": "X", "name": name, "pid": 1, "tid": tid, "ts": start, "dur": end - start,
                "args": {"step": moment.step},
            }));
        }
    }
    json!({"traceEvents": events, "displayTimeUnit": "ms"}).to_string()
}
