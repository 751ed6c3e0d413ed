//! `date.today()` and `datetime.now()`. The local time is UTC.

use std::time::SystemTime;

use chrono::{DateTime, Datelike, NaiveDateTime, TimeDelta, Timelike};
use monty_types::{MontyDate, MontyDateTime, MontyObject, MontyTimeZone};

fn read(offset_seconds: i32) -> NaiveDateTime {
    let since = lazaret_guest::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    (DateTime::UNIX_EPOCH + since).naive_utc() + TimeDelta::seconds(offset_seconds.into())
}

pub(crate) fn today() -> MontyObject {
    let now = read(0);
    MontyObject::Date(MontyDate {
        year: now.year(),
        month: now.month() as u8,
        day: now.day() as u8,
    })
}

pub(crate) fn now(zone: Option<MontyTimeZone>) -> MontyObject {
    let offset_seconds = zone.as_ref().map(|it| it.offset_seconds);
    let now = read(offset_seconds.unwrap_or(0));
    MontyObject::DateTime(MontyDateTime {
        year: now.year(),
        month: now.month() as u8,
        day: now.day() as u8,
        hour: now.hour() as u8,
        minute: now.minute() as u8,
        second: now.second() as u8,
        microsecond: now.nanosecond() / 1_000,
        offset_seconds,
        timezone_name: zone.and_then(|it| it.name),
    })
}
