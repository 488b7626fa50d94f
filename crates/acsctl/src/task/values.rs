//! Times, rates and shares, as people type them.

use crate::failure::{Failure, Result};
use crate::input;
use acsd_proto::v1::limits::{Rate, Wave};
use jiff::tz::TimeZoneDatabase;
use jiff::{Timestamp, ZonedDateTime, civil};

/// A time with its offset or zone, a wall-clock time in `zone`, or `+DURATION` from now.
pub(super) fn time(text: &str, zone: Option<&str>) -> Result<acsd_proto::Timestamp> {
    let wrong = |remedy: &str| Failure::Usage(format!("cannot use the time {text:?}: {remedy}"));
    let text = text.trim();
    let at = if text == "now" {
        Timestamp::now()
    } else if let Some(delay) = text.strip_prefix('+') {
        Timestamp::now() + input::duration(delay).map_err(|remedy| wrong(&remedy))?
    } else if let Ok(zoned) = text.parse::<ZonedDateTime>() {
        zoned.timestamp()
    } else if let Ok(at) = text.parse::<Timestamp>() {
        at
    } else {
        let forms = "write 2030-01-31T02:00Z, 2030-01-31T02:00+01:00, \"2030-01-31 02:00\" with --time-zone, or +2h";
        let wall_clock = text.parse::<civil::DateTime>().map_err(|_| wrong(forms))?;
        let zone = zone.ok_or_else(|| wrong("it has no zone; add Z, an offset such as +01:00, or --time-zone"))?;
        let zone = TimeZoneDatabase::bundled().get(zone.trim()).map_err(|_| wrong("--time-zone is no IANA name"))?;
        let at = zone.to_ambiguous_timestamp(wall_clock).unambiguous();
        at.map_err(|_| wrong("the clocks change then, so it comes twice or never; write it with its offset"))?
    };
    Ok(acsd_proto::Timestamp { seconds: at.as_second(), nanos: at.subsec_nanosecond() })
}

/// `100/s`, `5/10m`.
pub(super) fn rate(text: &str) -> std::result::Result<Rate, String> {
    let read = || {
        let (runs, period) = text.split_once('/')?;
        let period =
            input::duration(period.trim()).or_else(|_| input::duration(&format!("1{}", period.trim()))).ok()?;
        Some(Rate { runs: runs.trim().parse().ok()?, period: Some(period.into()) })
    };
    read().ok_or_else(|| "write runs and a period: 50/s, 600/m or 100/15m".into())
}

/// `10` devices, or `5%`.
pub(super) fn wave(text: &str) -> std::result::Result<Wave, String> {
    let wave = match text.trim().strip_suffix('%') {
        Some(_) => percent(text).map(|percent| Wave { devices: 0, percent }).ok(),
        None => text.trim().parse().map(|devices| Wave { devices, percent: 0 }).ok(),
    };
    wave.ok_or_else(|| "write whole numbers of devices or percentages: 10,5%,25%".into())
}

/// The sign is needed, as a bare number could be meant as a count.
pub(super) fn percent(text: &str) -> std::result::Result<u32, String> {
    let number = text.trim().strip_suffix('%').and_then(|number| number.trim().parse().ok());
    number.ok_or_else(|| "write a whole percentage with its sign: 5%".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_never_guessed() {
        let second = |text, zone| time(text, zone).ok().map(|at| at.seconds);
        let (berlin, expected) = (Some("Europe/Berlin"), Some(1_896_051_600));
        for text in ["2030-01-31T01:00Z", "2030-01-31 02:00+01:00", "2030-01-31T02:00[Europe/Berlin]"] {
            assert_eq!(second(text, None), expected, "{text}");
        }
        assert_eq!(second("2030-01-31 02:00", berlin), expected);
        for (text, zone) in
            [("2030-01-31 02:00", None), ("2027-10-31 02:30", berlin), ("01/02/2030", berlin), ("+5", None)]
        {
            assert_eq!(second(text, zone), None, "{text}");
        }
    }

    #[test]
    fn rates_and_shares_need_their_units() {
        let seconds = |text| rate(text).ok().map(|rate| (rate.runs, rate.period.unwrap().seconds));
        assert_eq!(
            ["50/s", "6/min", "100 / 15m", "50"].map(seconds),
            [Some((50, 1)), Some((6, 60)), Some((100, 900)), None]
        );
        assert_eq!((wave(" 5% ").map(|wave| wave.percent), wave("5").map(|wave| wave.devices)), (Ok(5), Ok(5)));
        assert!(percent("5").is_err() && wave("0.5%").is_err());
    }
}
