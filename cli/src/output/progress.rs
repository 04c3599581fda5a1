//! Progress bars, which are drawn only if stderr is a terminal and vanish when dropped.

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use std::sync::LazyLock;
use std::time::Duration;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// A bar that counts bytes, up to `total` if that is known.
pub fn bytes(task: &'static str, total: Option<u64>) -> ProgressBar {
    bar(task, total, if total.is_some() { "{wide_bar} {bytes} of {total_bytes}" } else { "{bytes}" })
}

/// A bar that counts messages, up to `total` if that is known.
pub fn messages(task: &'static str, total: Option<u64>) -> ProgressBar {
    bar(task, total, if total.is_some() { "{wide_bar} {human_pos} of {human_len}, {eta} left" } else { "{human_pos}" })
}

/// Shows that one long step is under way.
pub fn spinner(task: &'static str) -> ProgressBar {
    bar(task, None, "{elapsed}")
}

/// Whether bars are drawn, and so whether their figures are worth fetching.
pub fn is_shown() -> bool {
    !BARS.is_hidden()
}

/// Takes the bars off the terminal while `print` runs.
pub fn aside<T>(print: impl FnOnce() -> T) -> T {
    BARS.suspend(print)
}

fn bar(task: &'static str, total: Option<u64>, figures: &str) -> ProgressBar {
    if !is_shown() {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template(&format!("{{spinner}} {task} {figures}"));
    let bar = BARS.add(total.map_or_else(ProgressBar::no_length, ProgressBar::new));
    let bar = bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
    bar.enable_steady_tick(Duration::from_millis(120));
    bar.with_finish(ProgressFinish::AndClear)
}
