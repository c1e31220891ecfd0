//! How long a server that refuses a request asks us to wait.

use std::time::{Duration, UNIX_EPOCH};

use chrono::DateTime;
use object_store::HeaderMap;

/// The wait in `Retry-After`, as seconds or as a date, or else in `RateLimit` if the quota is spent.
pub fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let time = |name| Some(DateTime::parse_from_rfc2822(text(name)?).ok()?.timestamp());
    let in_seconds = || text("retry-after")?.parse().ok();
    let until_date = || {
        // The server's clock may differ from ours.
        let now = time("date").or_else(|| UNIX_EPOCH.elapsed().ok()?.as_secs().try_into().ok())?;
        (time("retry-after")? - now).try_into().ok()
    };
    let until_reset = || {
        let reset = |quota: &str| {
            let value = |name| quota.split(';').find_map(|it| it.trim().strip_prefix(name));
            value("r=").filter(|left| *left == "0").and(value("t="))?.parse::<u64>().ok()
        };
        text("ratelimit")?.split(',').filter_map(reset).max()
    };
    let seconds = in_seconds().or_else(until_date).or_else(until_reset)?;
    (seconds > 0).then(|| Duration::from_secs(seconds))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(headers: &[(&str, &str)]) -> Option<u64> {
        let headers = headers.iter().map(|it| (it.0.parse().unwrap(), it.1.parse().unwrap()));
        asked_wait(&headers.collect()).map(|wait| wait.as_secs())
    }

    #[test]
    fn each_form_gives_its_seconds() {
        let date = ("date", "Thu, 01 Jan 2026 00:00:00 GMT");
        assert_eq!(seconds(&[("retry-after", "120")]), Some(120));
        assert_eq!(seconds(&[date, ("retry-after", "Thu, 01 Jan 2026 00:01:30 GMT")]), Some(90));
        assert_eq!(
            seconds(&[("ratelimit", "\"api\";r=9;t=280, \"resolvers\";r=0;t=55")]),
            Some(55)
        );
        for useless in ["0", "-3", "soon", "Wed, 31 Dec 2025 00:00:00 GMT"] {
            assert_eq!(seconds(&[date, ("retry-after", useless)]), None);
        }
        assert_eq!(seconds(&[("ratelimit", "\"resolvers\";r=12;t=55")]), None);
    }
}
