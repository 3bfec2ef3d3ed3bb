//! A line on the terminal that says how far a benchmark has come.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// It is drawn only if standard error is a terminal, and wiped when it is dropped.
pub fn start(seconds: Duration) -> ProgressBar {
    let template = format!("{{spinner}} {{elapsed}}: warming up, then measuring for {seconds:?}");
    let bar = ProgressBar::new_spinner()
        .with_style(ProgressStyle::with_template(&template).expect("the template is fixed"))
        .with_finish(ProgressFinish::AndClear);
    bar.tick();
    bar.enable_steady_tick(Duration::from_millis(250));
    bar
}
