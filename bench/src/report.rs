//! The table and the chart.

use crate::cases::{Case, Measure};
use crate::rows::{Basis, Row, Target};
use std::collections::BTreeMap;

/// The medians of one row. The ratio is the median of each round's own ratio.
pub struct Outcome<'a> {
    row: &'a Row,
    unit: &'static str,
    value: f64,
    limit: f64,
    ratio: f64,
    peak_mib: f64,
}

pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let rank = (values.len() as f64 * share).ceil() as usize;
    values.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN)
}

impl<'a> Outcome<'a> {
    pub fn of(row: &'a Row, rounds: &[BTreeMap<Case, Measure>]) -> Self {
        let sample = |round: &BTreeMap<Case, Measure>| match (round[&row.case], row.basis) {
            (own, Basis::Rate(limit)) => (own.value, round[&limit].value),
            (own, Basis::Memory(limit)) => (own.peak_mib, round[&limit].peak_mib),
            (own, Basis::Own(_)) => (own.value, own.limit.unwrap_or(f64::NAN)),
        };
        let median = |figure: fn((f64, f64)) -> f64| quantile(rounds.iter().map(sample).map(figure), 0.5);
        let unit = match row.basis {
            Basis::Rate(_) => "a second",
            Basis::Memory(_) => "MiB",
            Basis::Own(unit) => unit,
        };
        let peak_mib = quantile(rounds.iter().map(|round| round[&row.case].peak_mib), 0.5);
        Self {
            row,
            unit,
            value: median(|pair| pair.0),
            limit: median(|pair| pair.1),
            ratio: median(|pair| pair.0 / pair.1),
            peak_mib,
        }
    }

    fn is_met(&self) -> Option<bool> {
        self.row.target.map(|target| match target {
            Target::AtLeast(ratio) => self.ratio >= ratio,
            Target::AtMost(ratio) => self.ratio <= ratio,
        })
    }
}

pub fn table(outcomes: &[Outcome<'_>]) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::ASCII_MARKDOWN);
    table.set_header(["Work", "ackord", "Beside", "Unit", "Ratio", "Target", "Peak MiB"]);
    let figure = |value: f64| format!("{value:.*}", if value < 0.1 { 3 } else { 2 * usize::from(value < 100.0) });
    for outcome in outcomes {
        let verdict = if outcome.is_met() == Some(false) { ", missed" } else { "" };
        let target = match outcome.row.target {
            Some(Target::AtLeast(ratio)) => format!("≥ {ratio}{verdict}"),
            Some(Target::AtMost(ratio)) => format!("≤ {ratio}{verdict}"),
            None => String::new(),
        };
        let [value, limit, ratio] = [outcome.value, outcome.limit, outcome.ratio].map(figure);
        table.add_row([
            outcome.row.name.clone(),
            value,
            limit,
            outcome.unit.into(),
            ratio,
            target,
            format!("{:.0}", outcome.peak_mib),
        ]);
    }
    table.to_string()
}

/// A pair of bars for each rate: ackord's, and what it is measured beside.
pub fn chart(outcomes: &[Outcome<'_>]) -> String {
    const LEFT: f64 = 370.0;
    let rates: Vec<_> = outcomes.iter().filter(|outcome| matches!(outcome.row.basis, Basis::Rate(_))).collect();
    let height = 50 + 24 * rates.len();
    let chart = maud::html! {
        svg xmlns="http://www.w3.org/2000/svg" width="860" height=(height) font-family="sans-serif" font-size="12" {
            rect width="100%" height="100%" fill="white" {}
            text x="10" y="22" font-weight="bold" {
                "Rate of ackord (blue; orange if under its target) and of what it is measured beside (grey), each pair to its own scale"
            }
            @for (index, outcome) in rates.iter().enumerate() {
                @let y = 40 + 24 * index;
                @let scale = 420.0 / outcome.ratio.max(1.0);
                text x=(LEFT - 8.0) y=(y + 12) text-anchor="end" { (outcome.row.name) }
                rect x=(LEFT) y=(y) width=((scale * outcome.ratio).round()) height="11"
                    fill=(if outcome.is_met() == Some(false) { "#d9731a" } else { "#2563b8" }) {}
                rect x=(LEFT) y=(y + 12) width=(scale.round()) height="5" fill="#b4b8bf" {}
                text x=(LEFT + 428.0) y=(y + 12) { (format!("{:.2}×", outcome.ratio)) }
            }
        }
    };
    chart.into_string()
}
