//! A progress bar on standard error, drawn only on a terminal.

use std::{thread, time::Duration};

use crossbeam_channel::{RecvTimeoutError, bounded};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Runs `work` under a bar that follows `progress`, which gives a position and a length.
pub fn with_bar<T>(progress: impl Fn() -> (u64, u64) + Send, work: impl FnOnce() -> T) -> T {
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} {eta}").expect("a valid template");
    let bar = ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear);
    let (working, watch) = bounded::<()>(0);
    thread::scope(|scope| {
        scope.spawn(move || {
            while watch.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
                let (position, length) = progress();
                bar.set_length(length);
                bar.set_position(position.min(length));
            }
        });
        let _working = working;
        work()
    })
}
