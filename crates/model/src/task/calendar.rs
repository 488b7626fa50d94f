//! Times on the wall clock of a zone: recurrence and maintenance windows.
//!
//! The zone rules are built in, and so differ between releases. Only the leader reads a calendar, and it commits
//! the times that it finds.

use crate::Time;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::Timestamp;
use jiff::civil::{self, Date, DateTime};
use jiff::tz::{AmbiguousOffset, TimeZone, TimeZoneDatabase};
use serde::{Deserialize, Serialize};
use std::ops::Range;

const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const MAX_WINDOWS: usize = 32;
const MAX_LENGTH: usize = 256;
/// From yesterday, and long enough for a weekly window that a change of the clocks leaves out once.
const DAYS_SEARCHED: usize = 17;

/// When a task recurs, and when its runs may begin.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Calendar {
    /// An IANA name.
    pub zone: String,
    /// The task does not run itself, but makes a task at each of these times.
    pub cron: Option<String>,
    /// Runs begin only inside one of these, as in `Mon-Fri 23:00-04:00`. None means at any time.
    pub windows: Vec<String>,
}

/// Why a calendar cannot be read.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum CalendarError {
    /// It is far larger than any real one.
    #[error("give at most {MAX_WINDOWS} windows, and at most {MAX_LENGTH} bytes for each, the zone and the cron")]
    TooLarge,
    /// The zone is missing or unknown.
    #[error("{0:?} is no time zone; name the one that the times are in, such as Europe/Berlin or UTC")]
    Zone(String),
    /// The cron expression is wrong, or has no time left.
    #[error("{0:?} gives no time ({1}); write minute, hour, day, month and weekday, as in \"30 3 * * SUN\"")]
    Cron(String, String),
    /// A window is wrong.
    #[error("{0:?} is no window; write two different times, as in 02:00-05:00 or \"Mon-Fri 23:00-04:00\"")]
    Window(String),
}

impl Calendar {
    /// Checks that all of it can be read, and that it has a time after `now`.
    pub fn check(&self, now: Time) -> Result<(), CalendarError> {
        let mut texts = self.windows.iter().chain(&self.cron).chain([&self.zone]);
        if self.windows.len() > MAX_WINDOWS || texts.any(|text| text.len() > MAX_LENGTH) {
            return Err(CalendarError::TooLarge);
        }
        self.window_at(now).and(self.occurrence_after(now)).map(drop)
    }

    /// The first time of its cron expression after `time`, if it has one. A fixed time comes once on the days when the
    /// clocks change, too.
    pub fn occurrence_after(&self, time: Time) -> Result<Option<Time>, CalendarError> {
        let Some(text) = &self.cron else { return Ok(None) };
        let from = timestamp(Time::from_seconds(time.seconds())).to_zoned_datetime(self.time_zone()?);
        let cron = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(text);
        let next = cron.and_then(|cron| cron.find_next_occurrence(&from, false));
        next.map(|next| Some(self::time(next.timestamp())))
            .map_err(|cause| CalendarError::Cron(text.clone(), cause.to_string()))
    }

    /// The window that `time` is in or, failing that, the next one; `None` if it has no windows.
    pub fn window_at(&self, time: Time) -> Result<Option<Range<Time>>, CalendarError> {
        let zone = self.time_zone()?;
        let yesterday = zone.to_datetime(timestamp(time)).date().yesterday().ok();
        let days = std::iter::successors(yesterday, |day| day.tomorrow().ok()).take(DAYS_SEARCHED);
        let mut spans = Vec::new();
        for text in &self.windows {
            let window = Window::parse(text).ok_or_else(|| CalendarError::Window(text.clone()))?;
            let mut later = days.clone().filter_map(|day| window.on(day, &zone));
            spans.extend(later.find(|span| !span.is_empty() && span.end > time));
        }
        Ok(spans.into_iter().min_by_key(|span| span.start))
    }

    fn time_zone(&self) -> Result<TimeZone, CalendarError> {
        TimeZoneDatabase::bundled().get(&self.zone).map_err(|_| CalendarError::Zone(self.zone.clone()))
    }
}

struct Window {
    /// The days on which it opens, from Monday.
    days: [bool; 7],
    opens: civil::Time,
    /// On the next day, unless it is later than `opens`.
    closes: civil::Time,
}

impl Window {
    fn parse(text: &str) -> Option<Self> {
        let text = text.to_lowercase().replace('\u{2013}', "-");
        let (days, hours) = text.split_at(text.find(|c: char| c.is_ascii_digit())?);
        let (opens, closes) = hours.split_once('-')?;
        let (opens, closes) = (minutes(opens)?, minutes(closes)?);
        let clock = |minutes: u16| civil::Time::new((minutes / 60 % 24) as i8, (minutes % 60) as i8, 0, 0).ok();
        let window = Self { days: weekdays(days.trim())?, opens: clock(opens)?, closes: clock(closes)? };
        (opens != closes && opens < 24 * 60).then_some(window)
    }

    fn on(&self, day: Date, zone: &TimeZone) -> Option<Range<Time>> {
        let opens_today = self.days[day.weekday().to_monday_zero_offset() as usize];
        let last_day = if self.closes > self.opens { day } else { day.tomorrow().ok()? };
        let at = |day, time| first_reaches(DateTime::from_parts(day, time), zone);
        opens_today.then_some(at(day, self.opens)?..at(last_day, self.closes)?)
    }
}

/// `HH:MM`, up to 24:00.
fn minutes(text: &str) -> Option<u16> {
    let (hour, minute) = text.trim().split_once(':').filter(|(_, minute)| minute.len() == 2)?;
    let (hour, minute) = (u16::from(hour.parse::<u8>().ok()?), u16::from(minute.parse::<u8>().ok()?));
    Some(hour * 60 + minute).filter(|minutes| minute < 60 && *minutes <= 24 * 60)
}

/// Days and ranges of days, with commas between them. None is all.
fn weekdays(text: &str) -> Option<[bool; 7]> {
    let day = |name: &str| DAYS.iter().position(|day| name.len() >= 3 && day.starts_with(name));
    let mut days = [text.is_empty(); 7];
    for range in text.split_terminator(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = (day(first.trim())?, day(last.trim())?);
        (0..=(last + 7 - first) % 7).for_each(|step| days[(first + step) % 7] = true);
    }
    Some(days)
}

/// When the zone's clocks first show `wall_clock`, or jump past it.
fn first_reaches(wall_clock: DateTime, zone: &TimeZone) -> Option<Time> {
    let candidates = zone.to_ambiguous_timestamp(wall_clock);
    let is_skipped = matches!(candidates.offset(), AmbiguousOffset::Gap { .. });
    let earlier = candidates.earlier().ok()?;
    Some(time(if is_skipped { zone.following(earlier).next()?.timestamp() } else { earlier }))
}

pub(super) fn timestamp(time: Time) -> Timestamp {
    i64::try_from(time.0).ok().and_then(|millis| Timestamp::from_millisecond(millis).ok()).unwrap_or(Timestamp::MAX)
}

fn time(timestamp: Timestamp) -> Time {
    Time(timestamp.as_millisecond().try_into().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn berlin(cron: Option<&str>, windows: &[&str]) -> Calendar {
        let windows = windows.iter().map(|window| window.to_string()).collect();
        Calendar { zone: "Europe/Berlin".into(), cron: cron.map(Into::into), windows }
    }

    fn at(text: &str) -> Time {
        time(text.parse().unwrap())
    }

    #[test]
    fn a_window_follows_the_wall_clock() {
        for (window, now, opens, closes) in [
            // Across midnight, it belongs to the day on which it opens.
            ("Fri 23:00-04:00", "2027-01-09T01:00+01", "2027-01-08T23:00+01", "2027-01-09T04:00+01"),
            ("Fri 23:00-04:00", "2027-01-09T04:00+01", "2027-01-15T23:00+01", "2027-01-16T04:00+01"),
            (
                "saturday - Mon, WED 0:00 \u{2013} 24:00",
                "2027-01-05T12:00+01",
                "2027-01-06T00:00+01",
                "2027-01-07T00:00+01",
            ),
            // On 28 March the clocks go from 02:00 to 03:00.
            ("22:00-05:00", "2027-03-27T12:00+01", "2027-03-27T22:00+01", "2027-03-28T05:00+02"),
            ("02:30-04:00", "2027-03-27T12:00+01", "2027-03-28T03:00+02", "2027-03-28T04:00+02"),
            ("01:00-02:30", "2027-03-27T12:00+01", "2027-03-28T01:00+01", "2027-03-28T03:00+02"),
            ("Sun 02:00-03:00", "2027-03-21T12:00+01", "2027-04-04T02:00+02", "2027-04-04T03:00+02"),
            // On 31 October they go from 03:00 back to 02:00.
            ("02:00-03:00", "2027-10-30T12:00+02", "2027-10-31T02:00+02", "2027-10-31T03:00+01"),
        ] {
            assert_eq!(
                berlin(None, &[window]).window_at(at(now)),
                Ok(Some(at(opens)..at(closes))),
                "{window} at {now}"
            );
        }
    }

    #[test]
    fn a_nightly_time_comes_once_when_the_clocks_change() {
        let next = |after| berlin(Some("30 2 * * *"), &[]).occurrence_after(at(after)).unwrap().unwrap();
        assert_eq!(next("2027-03-27T02:30:00.5+01"), at("2027-03-28T03:00+02"));
        assert_eq!(next("2027-10-30T02:30+02"), at("2027-10-31T02:30+02"));
        assert_eq!(next("2027-10-31T02:30+02"), at("2027-11-01T02:30+01"));
    }

    #[test]
    fn what_cannot_be_read_is_refused() {
        let now = at("2027-01-01T00:00Z");
        for window in ["", "2-4", "02:00", "02:00-02:00", "25:00-26:00", "02:60-04:00", "Mo 02:00-04:00", ", 1:00-2:00"]
        {
            assert_eq!(berlin(None, &[window]).check(now), Err(CalendarError::Window(window.into())));
        }
        for cron in ["", "nightly", "0 0 30 2 *"] {
            assert!(matches!(berlin(Some(cron), &[]).check(now), Err(CalendarError::Cron(..))), "{cron}");
        }
        assert_eq!(Calendar::default().check(now), Err(CalendarError::Zone(String::new())));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(4), ..Default::default() })]

        #[test]
        fn a_window_is_open_when_the_wall_clock_is_inside_it(hour in 0..24 * 365u64, opens in 0..24i8, hours in 1..24i8) {
            let closes = (opens + hours) % 24;
            let calendar = berlin(None, &[&format!("{opens}:00-{closes}:00")]);
            let now = at("2027-01-01T00:30Z") + std::time::Duration::from_hours(hour);
            let wall_clock = calendar.time_zone().unwrap().to_datetime(timestamp(now)).hour();
            let is_open = calendar.window_at(now).unwrap().unwrap().contains(&now);
            prop_assert_eq!(is_open, (wall_clock - opens).rem_euclid(24) < hours);
        }
    }
}
