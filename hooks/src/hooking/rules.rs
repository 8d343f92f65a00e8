//! The language of `EASTIO_HOOK`: a list of rules, of which the last that matches a thread wins.

use std::ops::RangeInclusive;

use glob::Pattern;

use crate::settings::switch;

#[derive(Debug, PartialEq)]
enum Selector {
    All,
    Name(Pattern),
    Function(Pattern),
    Library(Pattern),
    Index(RangeInclusive<u64>),
}

#[derive(Debug, PartialEq)]
pub struct Rule {
    pub hooks: bool,
    selector: Selector,
    pub text: String,
}

/// The first rule is always `on`.
#[derive(Debug, PartialEq)]
pub struct Rules(Vec<Rule>);

/// What is known about a start routine.
#[derive(Default)]
pub struct Routine {
    /// Every symbol at its address.
    pub names: Vec<String>,
    /// The path of the object that holds it.
    pub library: String,
}

impl Selector {
    fn parse(text: &str) -> Option<Self> {
        let (key, value) = text.split_once('=')?;
        let value = Some(value.trim()).filter(|value| !value.is_empty())?;
        let pattern = || {
            // `Pattern` gives `**` a meaning that only paths have.
            let mut characters: Vec<char> = value.chars().collect();
            characters.dedup_by(|next, previous| (*next, *previous) == ('*', '*'));
            Pattern::new(&String::from_iter(characters)).ok()
        };
        match key.trim().to_ascii_lowercase().as_str() {
            "name" => pattern().map(Self::Name),
            "fn" => pattern().map(Self::Function),
            "lib" => pattern().map(Self::Library),
            "index" => {
                let (first, last) = value.split_once('-').unwrap_or((value, value));
                let range = first.trim().parse().ok()?..=last.trim().parse().ok()?;
                (*range.start() > 0 && !range.is_empty()).then_some(Self::Index(range))
            }
            _ => None,
        }
    }
}

impl Rule {
    fn parse(text: &str) -> Option<Self> {
        let (word, selector) = match text.split_once(':') {
            Some((word, selector)) => (word, Selector::parse(selector)?),
            None => (text, Selector::All),
        };
        Some(Self { hooks: switch(word.trim())?, selector, text: text.into() })
    }
}

impl Default for Rules {
    fn default() -> Self {
        Self(vec![Rule { hooks: true, selector: Selector::All, text: "on (the default)".into() }])
    }
}

impl Rules {
    /// An error says what is accepted, and names the rule that is not.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut rules = Self::default();
        for text in text.split(',').map(str::trim).filter(|text| !text.is_empty()) {
            rules.0.push(Rule::parse(text).ok_or_else(|| {
                format!("on or off, alone or with :name=GLOB, :fn=GLOB, :lib=GLOB, :index=N or :index=N-M (from 1), in place of {text:?}")
            })?);
        }
        Ok(rules)
    }

    pub fn get(&self, position: usize) -> &Rule {
        &self.0[position]
    }

    fn last(&self, matches: impl Fn(&Selector) -> bool) -> usize {
        self.0.iter().rposition(|rule| matches(&rule.selector)).unwrap_or(0)
    }

    /// Whether any thread could be hooked.
    pub fn can_hook(&self) -> bool {
        self.0[self.last(|selector| *selector == Selector::All)..].iter().any(|rule| rule.hooks)
    }

    pub fn select_any(&self) -> bool {
        self.last(|selector| *selector != Selector::All) != 0
    }

    pub fn select_names(&self) -> bool {
        self.last(|selector| matches!(selector, Selector::Name(_))) != 0
    }

    pub fn select_functions(&self) -> bool {
        self.last(|selector| matches!(selector, Selector::Function(_))) != 0
    }

    // Each of these gives the position of the last rule that matches one fact. The highest decides.

    pub fn by_index(&self, index: u64) -> usize {
        self.last(|selector| match selector {
            Selector::Index(range) => range.contains(&index),
            selector => *selector == Selector::All,
        })
    }

    pub fn by_name(&self, name: &str) -> usize {
        self.last(|selector| matches!(selector, Selector::Name(pattern) if pattern.matches(name)))
    }

    pub fn by_routine(&self, Routine { names, library }: &Routine) -> usize {
        let file_name = library.rsplit('/').next().unwrap_or_default();
        self.last(|selector| match selector {
            Selector::Function(pattern) => names.iter().any(|name| pattern.matches(name)),
            Selector::Library(pattern) if pattern.as_str().contains('/') => pattern.matches(library),
            Selector::Library(pattern) => pattern.matches(file_name),
            _ => false,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// A rule as its kind of selector and a number, which a thread's fact of that kind must equal.
    type Model = (bool, usize, u64);

    fn models() -> impl Strategy<Value = Vec<Model>> {
        prop::collection::vec((any::<bool>(), 0..5usize, 1..4u64), 0..8)
    }

    fn spell((hooks, kind, number): Model, style: usize) -> String {
        let word =
            [["off", "on"], ["0", "1"], ["False", "TRUE"], ["nO", "Yes"]][style % 4][usize::from(hooks)];
        let (key, value) = match kind {
            0 => return word.into(),
            1 => ("name", format!("c?nn{number}*")),
            2 => ("fn", format!("**serve[{number}]")),
            3 => ("lib", format!("lib{number}.so*")),
            _ => (
                "index",
                if style.is_multiple_of(3) { number.to_string() } else { format!("{number} - {number}") },
            ),
        };
        if style < 4 {
            format!("{word}:{key}={value}")
        } else {
            format!(" {word} : {} = {value} ", key.to_uppercase())
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_last_match_wins_however_it_is_spelt(models in models(), style in 0..8usize, facts in [1..4u64, 1..4, 1..4, 1..4, 1..4]) {
            let text: String = models.iter().map(|&model| spell(model, style) + ",").collect();
            let rules = Rules::parse(&text).unwrap();
            let routine = Routine { names: vec!["alias".into(), format!("serve{}", facts[2])], library: format!("/usr/lib/lib{}.so.2", facts[3]) };
            let position = rules.by_name(&format!("conn{}-x", facts[1])).max(rules.by_routine(&routine)).max(rules.by_index(facts[4]));
            let expected = models.iter().rposition(|&(_, kind, number)| kind == 0 || facts[kind] == number);
            prop_assert_eq!(position, expected.map_or(0, |at| at + 1));
            prop_assert_eq!(rules.get(position).hooks, expected.is_none_or(|at| models[at].0));
            prop_assert!(rules.can_hook() || !rules.get(position).hooks);
        }

        #[test]
        fn a_final_off_hooks_nothing(models in models()) {
            let text: String = models.iter().map(|&model| spell(model, 0) + ",").collect();
            prop_assert!(!Rules::parse(&(text + "off")).unwrap().can_hook());
        }

        #[test]
        fn a_bad_rule_is_named(models in models(), bad in "maybe|on:|:name=a|on:name=|off:colour=red|on:index=(0|3-2|x|1-)|on:fn=\\[") {
            let text: String = models.iter().map(|&model| spell(model, 0) + ",").collect();
            let message = Rules::parse(&format!("{text}{bad},on")).unwrap_err();
            prop_assert!(message.ends_with(&format!("{bad:?}")), "{}", message);
        }

        #[test]
        fn any_text_gives_rules_or_one_line(text in "(on|off|name|index|[:=,*\\[\\]\\n -]|[0-9]{1,25}|\\PC){0,12}") {
            match Rules::parse(&text) {
                Ok(rules) => prop_assert_eq!(rules.0.len(), 1 + text.split(',').filter(|part| !part.trim().is_empty()).count()),
                Err(message) => prop_assert!(!message.contains('\n')),
            }
        }
    }
}
