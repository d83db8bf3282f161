//! Lines and dots as inline SVG.

use std::ops::Range;

use maud::{Markup, PreEscaped, Render, html};
use plotters::prelude::*;

/// Okabe and Ito's colours, which the colour-blind can tell apart, and then darker ones.
const COLOURS: [(u8, u8, u8); 14] = [
    (0, 114, 178),
    (213, 94, 0),
    (0, 158, 115),
    (204, 121, 167),
    (230, 159, 0),
    (86, 180, 233),
    (60, 60, 60),
    (51, 34, 136),
    (136, 34, 85),
    (17, 119, 51),
    (153, 153, 51),
    (170, 68, 153),
    (102, 51, 0),
    (150, 150, 150),
];

/// From 0 to 1, with room for rounding.
const FRACTIONS: Range<f64> = -1e-3..1.001;

/// The `index`th colour, for CSS.
pub fn colour(index: usize) -> String {
    let (red, green, blue) = COLOURS[index % COLOURS.len()];
    format!("rgb({red} {green} {blue})")
}

/// What has one colour in a chart.
#[derive(Default)]
pub struct Series {
    /// For the legend.
    pub name: String,
    /// For [`colour`].
    pub colour: usize,
    /// Each is drawn by itself.
    pub lines: Vec<Vec<(f64, f64)>>,
    /// Points that are not joined.
    pub dots: Vec<(f64, f64)>,
}

/// One plot with its legend.
#[derive(Default)]
pub struct Chart {
    /// The chart's title.
    pub title: String,
    /// The names of the horizontal and the vertical axis.
    pub axes: [String; 2],
    /// Whether each runs from 0 to 1, rather than over the points.
    pub are_fractions: [bool; 2],
    /// The names of the places 0, 1, 2 and so on, if the horizontal axis has no scale.
    pub ticks: Vec<String>,
    /// Whether the chart shows the line from corner to corner.
    pub has_diagonal: bool,
    /// What is drawn.
    pub series: Vec<Series>,
}

/// The points that an axis can hold.
fn drawable(points: &[(f64, f64)]) -> impl Iterator<Item = (f64, f64)> + Clone {
    points.iter().copied().filter(|(x, y)| x.abs() < 1e30 && y.abs() < 1e30)
}

fn span(values: impl Iterator<Item = f64> + Clone) -> Range<f64> {
    let (low, high) = (values.clone().fold(f64::MAX, f64::min), values.fold(f64::MIN, f64::max));
    let margin = (0.05 * (high - low)).max(1e-3 * high.abs()).max(1e-9);
    low - margin..high + margin
}

impl Chart {
    fn points(&self) -> impl Iterator<Item = (f64, f64)> + Clone {
        self.series
            .iter()
            .flat_map(|it| it.lines.iter().chain([&it.dots]))
            .flat_map(|points| drawable(points))
    }

    /// Whether there is nothing to draw.
    pub fn is_empty(&self) -> bool {
        self.points().next().is_none()
    }

    fn draw(&self, svg: &mut String) -> Result<(), Box<dyn std::error::Error>> {
        // A damaged pack can put a point so far off a fixed axis that its pixel overflows.
        let mut values = self.points().flat_map(|(x, y)| [x, y].into_iter().zip(self.are_fractions));
        if let Some((value, _)) =
            values.find(|(value, is_fraction)| *is_fraction && !FRACTIONS.contains(value))
        {
            return Err(format!("it has {value} where a number from 0 to 1 belongs").into());
        }
        let across = match self.ticks.len() {
            0 if self.are_fractions[0] => 0.0..1.0,
            0 => span(self.points().map(|(x, _)| x)),
            count => -0.4..count as f64 - 0.6,
        };
        let up = if self.are_fractions[1] { 0.0..1.0 } else { span(self.points().map(|(_, y)| y)) };
        let area = SVGBackend::with_string(svg, (370, 270)).into_drawing_area();
        let mut plot = ChartBuilder::on(&area)
            .margin(10)
            .x_label_area_size(38)
            .y_label_area_size(60)
            .build_cartesian_2d(across, up)?;
        let number = |value: &f64| format!("{:.5e}", value).parse::<f32>().unwrap_or_default().to_string();
        let is_counted = !self.are_fractions[0] && self.points().all(|(x, _)| x.fract() == 0.0);
        let tick = |place: &f64| match self.ticks.get(place.round() as usize) {
            None if is_counted && place.fract() != 0.0 => String::new(),
            None => number(place),
            Some(name) if (place - place.round()).abs() < 1e-6 => name.chars().take(16).collect(),
            Some(_) => String::new(),
        };
        plot.configure_mesh()
            .x_labels(if self.ticks.is_empty() { 7 } else { self.ticks.len() + 1 })
            .y_labels(7)
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.08))
            .label_style(("sans-serif", 14))
            .x_label_formatter(&tick)
            .y_label_formatter(&number)
            .x_desc(&self.axes[0])
            .y_desc(&self.axes[1])
            .draw()?;
        if self.has_diagonal {
            plot.draw_series(LineSeries::new([(0.0, 0.0), (1.0, 1.0)], BLACK.mix(0.3)))?;
        }
        for Series { colour, lines, dots, .. } in &self.series {
            let (red, green, blue) = COLOURS[colour % COLOURS.len()];
            let ink = RGBColor(red, green, blue).mix(0.85);
            for line in lines {
                plot.draw_series(LineSeries::new(
                    drawable(line),
                    ink.stroke_width(if lines.len() > 1 { 1 } else { 2 }),
                ))?;
            }
            let lone = lines.iter().filter(|line| line.len() == 1).flat_map(|line| drawable(line));
            plot.draw_series(drawable(dots).chain(lone).map(|dot| Circle::new(dot, 3, ink.filled())))?;
        }
        Ok(area.present()?)
    }
}

impl Render for Chart {
    fn render(&self) -> Markup {
        let mut svg = String::new();
        let fault = if self.is_empty() { None } else { self.draw(&mut svg).err() };
        html! {
            figure.chart {
                figcaption { (self.title) }
                @if let Some(fault) = fault { p.notice { "It cannot be drawn: " (fault) } } @else { (PreEscaped(svg)) }
                div.legend { @for series in &self.series {
                    span { span.swatch style={ "background:" (colour(series.colour)) } {} (series.name) }
                } }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_point_off_an_axis_of_fractions_is_reported() {
        let page = |dot| {
            let series = vec![Series { dots: vec![dot], ..Series::default() }];
            Chart { are_fractions: [false, true], series, ..Chart::default() }.render().into_string()
        };
        assert!(page((1e9, 1.0)).contains("<svg"));
        assert!(page((1.0, -1e9)).contains("it has -1000000000 where a number from 0 to 1 belongs"));
    }
}
