//! CSV input, with errors that name the line and the value.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

/// Cells that stand for no value, in any case.
const MISSING: [&str; 6] = ["", "na", "n/a", "nan", "null", "#n/a"];
/// The two decimal marks. Whichever is not in use may stand between thousands, as these may.
const MARKS: [char; 2] = ['.', ','];
const SPACERS: [char; 4] = [' ', '\u{a0}', '\u{202f}', '\''];

struct Cell {
    column: String,
    text: String,
    /// The decimal mark of its column, unless the column does not tell.
    mark: Option<char>,
}

/// The wanted cells of one line.
pub struct Row {
    line: u64,
    cells: Vec<Cell>,
}

impl Row {
    pub fn text(&self, column: usize) -> &str {
        &self.cells[column].text
    }

    pub fn is_missing(&self, column: usize) -> bool {
        MISSING.contains(&self.text(column).to_lowercase().as_str())
    }

    /// Where a cell is, for a message.
    pub fn place(&self, column: usize) -> String {
        format!("line {}, column {}", self.line, self.cells[column].column)
    }

    /// Parses a cell, and says what was `expected` if that fails.
    pub fn parse<T>(
        &self,
        column: usize,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<T> {
        let text = self.text(column);
        parse(text)
            .with_context(|| format!("{}: expected {expected}, got {text:?}", self.place(column)))
    }

    pub fn number(&self, column: usize) -> Result<f64> {
        let Cell { text, mark, .. } = &self.cells[column];
        if let (None, [Some(one), Some(other)]) = (mark, MARKS.map(|mark| number(text, mark))) {
            ensure!(
                one == other,
                "{}: {text:?} may be {one} or {other}; save the numbers without \
                 thousands separators, or with another count of decimals",
                self.place(column)
            );
        }
        let mark = mark.unwrap_or('.');
        self.parse(column, &format!("a number such as 1234{mark}5"), |text| number(text, mark))
    }
}

/// A finite number with this decimal mark, whose whole part may be in groups of three digits.
fn number(text: &str, mark: char) -> Option<f64> {
    let (whole, fraction) = text.split_once(mark).unwrap_or((text, ""));
    let groups: Vec<_> = whole.split(|c| MARKS.contains(&c) || SPACERS.contains(&c)).collect();
    let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let lead = groups[0].trim_start_matches(['+', '-']);
    let grouped = (1..=3).contains(&lead.len())
        && !lead.starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3 && is_digits(group));
    let point = if whole.len() < text.len() { "." } else { "" };
    let value = format!("{}{point}{fraction}", groups.concat()).parse().ok();
    value.filter(|x: &f64| x.is_finite() && (groups.len() == 1 || grouped))
}

/// The decimal mark of a column: that of its first cell that only one mark makes a number of.
fn decimal_mark<'a>(cells: impl Iterator<Item = &'a str> + Clone, delimiter: u8) -> Option<char> {
    let told = cells.clone().find_map(|text| match MARKS.map(|mark| number(text, mark)) {
        [Some(_), None] => Some('.'),
        [None, Some(_)] => Some(','),
        _ => None,
    });
    // Where a decimal comma is the custom, cells are not separated by commas.
    told.or((delimiter == b',' && cells.clone().all(|text| !text.contains(','))).then_some('.'))
}

/// A column's name without its case, spaces and punctuation.
fn key(name: &str) -> String {
    name.to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect()
}

/// The rows of `file`, or else of `embedded`, that have a value in each of `columns`.
pub fn read(file: Option<&Path>, embedded: &str, columns: &[&str]) -> Result<Vec<Row>> {
    read_with_gaps(file, embedded, columns, columns.len())
}

/// The same, where only the first `needed` columns must have a value.
pub fn read_with_gaps(
    file: Option<&Path>,
    embedded: &str,
    columns: &[&str],
    needed: usize,
) -> Result<Vec<Row>> {
    let text = match file {
        Some(file) => &std::fs::read_to_string(file)
            .with_context(|| format!("cannot read {} as UTF-8 text", file.display()))?,
        None => embedded,
    };
    for delimiter in *b",;\t" {
        let Some(rows) = below_header(text, delimiter, columns)? else { continue };
        let (skipped, mut rows): (Vec<_>, _) =
            rows.into_iter().partition(|row| (0..needed).any(|column| row.is_missing(column)));
        if let (Some(_), Some(first)) = (file, skipped.first()) {
            eprintln!(
                "rows skipped for a missing value: {}, from line {}",
                skipped.len(),
                first.line
            );
        }
        for column in 0..columns.len() {
            let mark = decimal_mark(rows.iter().map(|row| row.text(column)), delimiter);
            rows.iter_mut().for_each(|row| row.cells[column].mark = mark);
        }
        return Ok(rows);
    }
    bail!(
        "expected a header with the columns {columns:?}; the file starts with {:?}",
        text.lines().next().unwrap_or("")
    )
}

/// The rows that are not blank below the first line that names all the columns, if one does.
fn below_header(text: &str, delimiter: u8, columns: &[&str]) -> Result<Option<Vec<Row>>> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
    let mut records = builder.from_reader(text.as_bytes()).into_records();
    let places = |header: &csv::StringRecord, name: &str| -> Vec<_> {
        (0..header.len()).filter(|&at| key(&header[at]) == key(name)).collect()
    };
    let names_all = |header: &_| columns.iter().all(|name| !places(header, name).is_empty());
    let Some(header) = records.by_ref().flatten().find(names_all) else { return Ok(None) };
    let place = |name: &&str| match places(&header, name)[..] {
        [place] => Ok(place),
        _ => bail!("the header has more than one column {name}"),
    };
    let (places, width) = (columns.iter().map(place).collect::<Result<Vec<_>>>()?, header.len());

    let mut rows = Vec::new();
    for record in records {
        let record = record?;
        let line = record.position().map_or(0, csv::Position::line);
        if record.iter().skip(width).any(|cell| !cell.is_empty()) {
            bail!("line {line}: expected {width} cells, as the header has, got {}", record.len());
        }
        let cell = |(name, &place): (&&str, &usize)| Cell {
            column: name.to_string(),
            text: record.get(place).unwrap_or("").to_owned(),
            mark: None,
        };
        if record.iter().any(|cell| !cell.is_empty()) {
            rows.push(Row { line, cells: columns.iter().zip(&places).map(cell).collect() });
        }
    }
    Ok(Some(rows))
}
