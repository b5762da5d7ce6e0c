//! Named steps at which tests break the process. Without the `failpoints` feature they are nothing.
//!
//! `FAILPOINTS="staged=2*off->return(kill)"` acts the third time that the step `staged` is reached. The actions are
//! `kill`, `freeze` (SIGSTOP), `fail`, and `fail-while:PATH`, which fails as long as that file exists.

/// Whether the step should fail.
#[cfg(feature = "failpoints")]
pub fn reach(step: &str) -> bool {
    use std::{path::Path, process, sync::Once};

    static SETUP: Once = Once::new();
    SETUP.call_once(|| std::mem::forget(fail::FailScenario::setup()));
    let signal =
        |name| process::Command::new("sh").arg("-c").arg(format!("kill -{name} {}", process::id())).status().is_err();
    match fail::eval(step, |action| action).flatten().as_deref() {
        None => false,
        Some("kill") => signal("KILL"),
        Some("freeze") => signal("STOP"),
        Some(action) => action.strip_prefix("fail-while:").is_none_or(|flag| Path::new(flag).exists()),
    }
}

#[cfg(not(feature = "failpoints"))]
#[inline(always)]
pub fn reach(_: &str) -> bool {
    false
}
