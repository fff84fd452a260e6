//! A picture of speed-up against size, from tables that the benchmark has printed.

use std::path::PathBuf;

use anyhow::{Context, Result};
use plotters::coord::Shift;
use plotters::prelude::*;

/// The panels of a run: the name of the size, and the operations.
const PANELS: [(&str, [&str; 2]); 2] =
    [("n", ["lu", "solve"]), ("m", ["tri_interleaved", "tri_last"])];
const COLOURS: [RGBColor; 2] = [RGBColor(0, 102, 170), RGBColor(204, 85, 0)];

/// Each size with its ratio to the best peer. The grid's rows come before any single cases.
fn points(table: &str, op: &str, dtype: &str) -> Vec<(f64, f64)> {
    let point = |line: &str| {
        let cells: Vec<_> = line.split('|').map(str::trim).collect();
        let number = |at: usize| cells.get(at)?.parse::<f64>().ok();
        (cells.get(1..3)? == [op, dtype]).then(|| number(3).zip(number(7)))?
    };
    let rows = table.lines().map(point).skip_while(Option::is_none);
    rows.map_while(|point| point).collect()
}

fn panel(
    area: &DrawingArea<SVGBackend, Shift>,
    table: &str,
    size: &str,
    ops: [&str; 2],
) -> Result<()> {
    let hardware = table.split(';').next().context("an empty table")?;
    let sizes = if size == "n" { 2.5..600.0 } else { 12.0..20_000.0 };
    let mut chart = ChartBuilder::on(area)
        .caption(hardware, ("sans-serif", 15))
        .margin(12)
        .x_label_area_size(36)
        .y_label_area_size(50)
        .build_cartesian_2d(
            sizes.clone().log_scale().base(2.0),
            (0.25..64.0).log_scale().base(2.0),
        )?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .x_desc(size)
        .y_desc("best peer's time / ours")
        .x_label_formatter(&|size: &f64| format!("{size}"))
        .y_label_formatter(&|ratio: &f64| format!("{ratio}×"))
        .draw()?;
    chart.draw_series(LineSeries::new(
        [(sizes.start, 1.0), (sizes.end, 1.0)],
        BLACK.stroke_width(2),
    ))?;
    for (op, colour) in ops.into_iter().zip(COLOURS) {
        for (dtype, opacity) in [("f32", 1.0), ("f64", 0.4)] {
            let style = colour.mix(opacity).stroke_width(2);
            chart
                .draw_series(LineSeries::new(points(table, op, dtype), style).point_size(2))?
                .label(format!("{op}, {dtype}"))
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], style));
        }
    }
    let mut legend = chart.configure_series_labels();
    Ok(legend.position(SeriesLabelPosition::LowerLeft).background_style(WHITE.mix(0.9)).draw()?)
}

/// An SVG with a row of panels for each file.
pub fn draw(files: &[PathBuf]) -> Result<String> {
    let mut svg = String::new();
    {
        let root =
            SVGBackend::with_string(&mut svg, (960, 330 * files.len() as u32)).into_drawing_area();
        root.fill(&WHITE)?;
        for (file, areas) in files.iter().zip(root.split_evenly((files.len(), 2)).chunks(2)) {
            let table =
                std::fs::read_to_string(file).with_context(|| file.display().to_string())?;
            for (area, (size, ops)) in areas.iter().zip(PANELS) {
                panel(area, &table, size, ops)?;
            }
        }
        root.present()?;
    }
    Ok(svg)
}
