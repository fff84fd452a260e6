//! CSV input, with errors that name the line and the value.

use std::path::Path;

use anyhow::{Context, Result, bail};

/// Cells that stand for no value, in any case.
const MISSING: [&str; 6] = ["", "na", "n/a", "nan", "null", "#n/a"];

/// The wanted cells of one line.
pub struct Row {
    line: u64,
    cells: Vec<(String, String)>,
}

impl Row {
    pub fn text(&self, column: usize) -> &str {
        &self.cells[column].1
    }

    /// Parses a cell, and says what was `expected` if that fails.
    pub fn parse<T>(
        &self,
        column: usize,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<T> {
        let (name, text) = &self.cells[column];
        parse(text).with_context(|| {
            format!("line {}, column {name}: expected {expected}, got {text:?}", self.line)
        })
    }

    pub fn number(&self, column: usize) -> Result<f64> {
        self.parse(column, "a number such as 1234.5", |text| {
            text.parse().ok().filter(|x: &f64| x.is_finite())
        })
    }
}

/// The rows of `file`, or else of `embedded`, that have a value in each of `columns`.
pub fn read(file: Option<&Path>, embedded: &str, columns: &[&str]) -> Result<Vec<Row>> {
    let text = match file {
        Some(file) => &std::fs::read_to_string(file)
            .with_context(|| format!("cannot read {} as UTF-8 text", file.display()))?,
        None => embedded,
    };
    // The header is the first line that names the columns, with any of the usual separators.
    for delimiter in *b",;\t" {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
        let mut records = builder.from_reader(text.as_bytes()).into_records();
        let header = records.by_ref().flatten().find_map(|record| {
            let place =
                |name: &&str| record.iter().position(|cell| cell.eq_ignore_ascii_case(name.trim()));
            Some((columns.iter().map(place).collect::<Option<Vec<_>>>()?, record.len()))
        });
        let Some((places, width)) = header else { continue };
        let mut rows = Vec::new();
        for record in records {
            let record = record?;
            let line = record.position().map_or(0, csv::Position::line);
            if record.iter().skip(width).any(|cell| !cell.is_empty()) {
                bail!(
                    "line {line}: expected {width} cells, as the header has, got {}",
                    record.len()
                );
            }
            let cell = |(name, &place): (&&str, &usize)| {
                (name.to_string(), record.get(place).unwrap_or("").to_owned())
            };
            let cells: Vec<_> = columns.iter().zip(&places).map(cell).collect();
            if cells.iter().all(|(_, text)| !MISSING.contains(&text.to_lowercase().as_str())) {
                rows.push(Row { line, cells });
            }
        }
        return Ok(rows);
    }
    bail!(
        "expected a header with the columns {columns:?}; the file starts with {:?}",
        text.lines().next().unwrap_or("")
    )
}
