//! A column of dates, in the usual spellings.

use anyhow::{Result, bail};
use jiff::civil::Date;

use super::table::Row;

/// Spellings that have one meaning, after [`words`].
const PLAIN: [&str; 7] =
    ["%Y %m %d", "%Y%m%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d"];
/// Three numbers with the year last. With dots the day comes first; otherwise the column must tell.
const ORDERS: [&str; 2] = ["%d %m %Y", "%m %d %Y"];

/// The parts of a date with one space between them, and without a time of day.
fn words(text: &str) -> String {
    let day = text
        .find(':')
        .map_or(text, |at| text[..at].rsplit_once(['T', ' ']).map_or(text, |cut| cut.0));
    day.split(['-', '/', '.', ',', ' '])
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

/// A year of two digits leaves its century open, and is refused.
fn parse(format: &str, text: &str) -> Option<Date> {
    Date::strptime(format, words(text)).ok().filter(|date| date.year() >= 1000)
}

fn readings(text: &str) -> [Option<Date>; 2] {
    let dotted = text.split(':').next().is_some_and(|day| day.contains('.'));
    let sure =
        PLAIN.iter().chain(dotted.then_some(&ORDERS[0])).find_map(|format| parse(format, text));
    ORDERS.map(|order| sure.or_else(|| parse(order, text).filter(|_| !dotted)))
}

/// The date in each row's `column`.
pub fn read(rows: &[Row], column: usize) -> Result<Vec<Date>> {
    let told = rows.iter().find_map(|row| match readings(row.text(column)) {
        [Some(_), None] => Some(0),
        [None, Some(_)] => Some(1),
        _ => None,
    });
    let expected = ["1958-03-29 or 29/03/1958", "1958-03-29 or 03/29/1958"][told.unwrap_or(0)];
    let date = |row: &Row| match (readings(row.text(column)), told) {
        ([Some(one), Some(other)], None) if one != other => bail!(
            "{}: {:?} may be {one} or {other}, and no other row tells; save the dates as 1958-03-29",
            row.place(column),
            row.text(column)
        ),
        (dates, _) => {
            row.parse(column, &format!("a date such as {expected}"), |_| dates[told.unwrap_or(0)])
        }
    };
    rows.iter().map(date).collect()
}
