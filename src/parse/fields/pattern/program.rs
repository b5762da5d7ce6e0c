//! Finds a regex's groups by backtracking over whole runs of a character class.
//!
//! The `regex` crate steps through its automaton for each byte when asked for groups, which would be most of the cost
//! of a line of a log. This gives the same answers or none: it declines what it does not know, and gives up on any text
//! that would take more than linear time.

use std::iter;

use regex_syntax::hir::{Hir, HirKind, Look, Repetition};

use super::characters::Characters;

const MOST_STEPS: usize = 1000;
/// The work that a text may cost, for each of its bytes.
const EFFORT: usize = 8;
/// The choices that may be open at once.
const MOST_CHOICES: usize = 4096;

#[derive(Debug, Clone)]
enum Step {
    Literal(Box<[u8]>),
    /// `least` characters, and up to `spare` more.
    Run {
        class: Box<Characters>,
        least: usize,
        spare: usize,
        appetite: Appetite,
    },
    /// Notes the place as a group's start or end.
    Mark(usize),
    /// Goes on at the first step, and failing that at the second.
    Either(usize, usize),
    Jump(usize),
    AtStart,
    AtEnd,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Appetite {
    ShortestFirst,
    LongestFirst,
    /// What follows could not match where a shorter run ends.
    LongestOnly,
}

/// What to try when a step fails.
#[derive(Debug, Clone, Copy)]
enum Choice {
    Resume {
        step: usize,
        at: usize,
    },
    /// The run before `step` ended at `at`, and may end as early as `floor`.
    Shorten {
        step: usize,
        at: usize,
        floor: usize,
    },
    Lengthen {
        step: usize,
        at: usize,
        spare: usize,
    },
    Unmark(usize, Option<usize>),
}

#[derive(Debug, Clone)]
pub struct Program {
    steps: Vec<Step>,
    choices: Vec<Choice>,
    marks: Vec<Option<usize>>,
    /// Without forks every match passes every mark, so none needs undoing.
    has_forks: bool,
}

impl Program {
    /// The pattern is matched from the start of the text.
    pub fn compile(pattern: &str) -> Option<Self> {
        let (hir, mut steps) = (regex_syntax::parse(pattern).ok()?, Vec::new());
        emit(&hir, &mut steps)?;
        let marks = steps.iter().filter_map(|step| if let Step::Mark(mark) = step { Some(mark + 1) } else { None });
        let marks = vec![None; marks.max().unwrap_or(0)];
        (0..steps.len()).for_each(|step| drop_hopeless_choices(&mut steps[step..]));
        let has_forks = steps.iter().any(|step| matches!(step, Step::Either(..)));
        Some(Self { steps, choices: Vec::new(), marks, has_forks })
    }

    /// The start and end of a group in the last match.
    pub fn group(&self, index: usize) -> Option<(usize, usize)> {
        self.marks.get(2 * index)?.zip(self.marks[2 * index + 1])
    }

    /// `None` if it gave up. For bytes that are not UTF-8 the answer means nothing.
    pub fn matches(&mut self, text: &[u8]) -> Option<bool> {
        let Self { steps, choices, marks, has_forks } = self;
        choices.clear();
        marks.fill(None);
        let (mut step, mut at, mut effort) = (0, 0, EFFORT * (text.len() + steps.len()));
        while let Some(current) = steps.get(step) {
            effort = effort.checked_sub(1).filter(|_| choices.len() < MOST_CHOICES)?;
            step += 1;
            let holds = match *current {
                Step::Literal(ref bytes) => {
                    let rest = &text[at..];
                    at += bytes.len();
                    rest.len() >= bytes.len() && bytes.iter().zip(rest).all(|(a, b)| a == b)
                }
                Step::Run { ref class, least, spare, appetite } => 'run: {
                    let (start, one) = (at, |at| class.one(text, at));
                    effort = effort.saturating_sub(least);
                    let Some(floor) = (0..least).try_fold(at, |at, _| one(at)) else { break 'run false };
                    at = match appetite {
                        Appetite::ShortestFirst => floor,
                        _ if spare == usize::MAX => class.all(text, floor),
                        _ => iter::successors(Some(floor), |at| one(*at)).take(spare + 1).last().unwrap_or(floor),
                    };
                    effort = effort.saturating_sub(at - start);
                    match appetite {
                        Appetite::LongestFirst if at > floor => choices.push(Choice::Shorten { step, at, floor }),
                        Appetite::ShortestFirst if spare > 0 => choices.push(Choice::Lengthen { step, at, spare }),
                        _ => (),
                    }
                    true
                }
                Step::Mark(mark) => {
                    let earlier = marks[mark].replace(at);
                    if *has_forks {
                        choices.push(Choice::Unmark(mark, earlier));
                    }
                    true
                }
                Step::Either(first, second) => {
                    choices.push(Choice::Resume { step: second, at });
                    step = first;
                    true
                }
                Step::Jump(to) => {
                    step = to;
                    true
                }
                Step::AtStart => at == 0,
                Step::AtEnd => at == text.len(),
            };
            if !holds {
                let Some(next) = backtrack(steps, choices, marks, text) else { return Some(false) };
                (step, at) = next;
            }
        }
        Some(true)
    }
}

/// The step and the place at which to go on, unless every choice has been tried.
fn backtrack(
    steps: &[Step],
    choices: &mut Vec<Choice>,
    marks: &mut [Option<usize>],
    text: &[u8],
) -> Option<(usize, usize)> {
    loop {
        match choices.pop()? {
            Choice::Unmark(mark, earlier) => marks[mark] = earlier,
            Choice::Resume { step, at } => return Some((step, at)),
            Choice::Shorten { step, at, floor } => {
                let at = (floor..at).rfind(|at| text[*at] & 0xC0 != 0x80).unwrap_or(floor);
                choices.extend((at > floor).then_some(Choice::Shorten { step, at, floor }));
                return Some((step, at));
            }
            Choice::Lengthen { step, at, spare } => {
                if let Step::Run { class, .. } = &steps[step - 1]
                    && let Some(at) = class.one(text, at)
                {
                    choices.extend((spare > 1).then_some(Choice::Lengthen { step, at, spare: spare - 1 }));
                    return Some((step, at));
                }
            }
        }
    }
}

fn emit(hir: &Hir, steps: &mut Vec<Step>) -> Option<()> {
    match hir.kind() {
        HirKind::Empty => (),
        HirKind::Literal(literal) => steps.push(Step::Literal(literal.0.clone())),
        HirKind::Class(class) => {
            steps.push(Step::Run { class: Characters::of(class)?, least: 1, spare: 0, appetite: Appetite::LongestOnly })
        }
        HirKind::Look(Look::Start) => steps.push(Step::AtStart),
        HirKind::Look(Look::End) => steps.push(Step::AtEnd),
        HirKind::Look(_) => return None,
        HirKind::Repetition(repetition) => emit_repetition(repetition, steps)?,
        HirKind::Capture(group) => {
            steps.push(Step::Mark(2 * group.index as usize));
            emit(&group.sub, steps)?;
            steps.push(Step::Mark(2 * group.index as usize + 1));
        }
        HirKind::Concat(parts) => parts.iter().try_for_each(|part| emit(part, steps))?,
        HirKind::Alternation(branches) => {
            let ((last, others), mut exits) = (branches.split_last()?, Vec::new());
            for branch in others {
                let fork = reserve(steps);
                emit(branch, steps)?;
                exits.push(reserve(steps));
                steps[fork] = Step::Either(fork + 1, steps.len());
            }
            emit(last, steps)?;
            exits.into_iter().for_each(|exit| steps[exit] = Step::Jump(steps.len()));
        }
    }
    (steps.len() <= MOST_STEPS).then_some(())
}

fn emit_repetition(&Repetition { min, max, greedy, ref sub }: &Repetition, steps: &mut Vec<Step>) -> Option<()> {
    if let HirKind::Class(class) = sub.kind() {
        let (least, spare) = (min as usize, max.map_or(usize::MAX, |max| (max - min) as usize));
        let appetite = if greedy { Appetite::LongestFirst } else { Appetite::ShortestFirst };
        steps.push(Step::Run { class: Characters::of(class)?, least, spare, appetite });
        return Some(());
    }
    // Engines differ on what a loop over nothing leaves in its groups.
    if max != Some(1) && sub.properties().minimum_len()? == 0 {
        return None;
    }
    (0..min).try_for_each(|_| emit(sub, steps))?;
    let mut forks = Vec::new();
    for _ in 0..max.map_or(1, |max| max - min) {
        forks.push(reserve(steps));
        emit(sub, steps)?;
    }
    steps.extend(max.is_none().then(|| Step::Jump(forks[0])));
    let end = steps.len();
    for fork in forks {
        steps[fork] = if greedy { Step::Either(fork + 1, end) } else { Step::Either(end, fork + 1) };
    }
    Some(())
}

/// If the first step is a run that the next could not start inside, it need never be shortened.
fn drop_hopeless_choices(steps: &mut [Step]) {
    if let [Step::Run { class, appetite: appetite @ Appetite::LongestFirst, .. }, later @ ..] = steps {
        match later.iter().find(|step| !matches!(step, Step::Mark(_))) {
            Some(Step::Literal(bytes)) if !class.may_start(bytes[0]) => *appetite = Appetite::LongestOnly,
            Some(Step::AtEnd) => *appetite = Appetite::LongestOnly,
            _ => (),
        }
    }
}

/// Room for a step whose target is not known yet.
fn reserve(steps: &mut Vec<Step>) -> usize {
    steps.push(Step::Jump(0));
    steps.len() - 1
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::Program;

    fn pattern(random: &mut Rng, depth: usize) -> String {
        let atoms = ["a", "b", "é", " ", "ab", ".", r"\S", r"\w", "[^a]", "[aé]", "(?i:A)", r"(?-u:\w)", "^", "$", ""];
        let counts = ["", "", "", "*", "+", "?", "*?", "+?", "??", "{2}", "{0,2}", "{1,3}?", "{2,}", "{0}"];
        let part = |_| {
            let atom = match random.usize(..if depth == 0 { 1 } else { 4 }) {
                0 | 1 => format!("(?:{})", random.choice(atoms).unwrap()),
                2 => format!("({})", pattern(random, depth - 1)),
                _ => format!("({}|{})", pattern(random, depth - 1), pattern(random, depth - 1)),
            };
            atom + random.choice(counts).unwrap()
        };
        (0..1 + depth).map(part).collect()
    }

    #[test]
    fn it_agrees_with_the_regex_crate() {
        let (mut random, mut matched) = (Rng::with_seed(1), 0);
        for _ in 0..3000 {
            let depth = random.usize(..3);
            let pattern = format!(r"\A(?s:{})\z", pattern(&mut random, depth));
            let Some(mut program) = Program::compile(&pattern) else { continue };
            let regex = regex::Regex::new(&pattern).unwrap();
            for _ in 0..30 {
                let text: String =
                    (0..random.usize(..7)).map(|_| random.choice(['a', 'a', 'b', 'é', ' ', '中']).unwrap()).collect();
                let (Some(matches), expected) = (program.matches(text.as_bytes()), regex.captures(&text)) else {
                    continue;
                };
                assert_eq!(matches, expected.is_some(), "{pattern} on {text:?}");
                for (index, group) in expected.iter().flat_map(|groups| groups.iter().enumerate().skip(1)) {
                    assert_eq!(
                        program.group(index),
                        group.map(|group| (group.start(), group.end())),
                        "{pattern} on {text:?}"
                    );
                    matched += 1;
                }
            }
        }
        assert!(matched > 5000, "only {matched} groups were compared");
    }

    #[test]
    fn it_gives_up_rather_than_take_long() {
        assert_eq!(Program::compile(r"\A(a+)+b\z").unwrap().matches(&[b'a'; 100]), None);
    }
}
