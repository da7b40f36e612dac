//! Generates templates in which each line states its own file and number, and checks that tracing agrees.

use std::collections::BTreeMap;
use std::sync::Arc;

use jinja::{GivenVariables, Renderer, Settings, Templar, Template, render};
use proptest::prelude::*;

use super::Trace;

#[derive(Clone, Debug)]
enum Part {
    Literal,
    Printed,
    PrintedLines,
    Comment,
    Raw,
    /// A loop's body, and whether its tags trim white space.
    Loop(Vec<Part>, bool),
    If(Vec<Part>, bool),
    /// A macro's body, and the filter that its output goes through.
    Macro(Vec<Part>, &'static str),
    Imported(Vec<Part>),
    Filtered(Vec<Part>),
    Include(Vec<Part>),
    Child(Vec<Part>, Vec<Part>),
}

fn parts() -> impl Strategy<Value = Vec<Part>> {
    use Part::*;
    let leaves =
        prop::collection::vec(prop::sample::select(vec![Literal, Printed, PrintedLines, Comment, Raw]), 1..4);
    let nest = |inner: BoxedStrategy<Vec<Part>>, filters| {
        prop_oneof![
            (inner.clone(), any::<bool>()).prop_map(|(body, trims)| Loop(body, trims)),
            (inner.clone(), any::<bool>()).prop_map(|(body, is_taken)| If(body, is_taken)),
            (inner.clone(), prop::sample::select(filters)).prop_map(|(body, filter)| Macro(body, filter)),
            inner.prop_map(Filtered),
            Just(Literal),
        ]
    };
    // An include inside a macro is left for Ansible to render, so includes wrap the other parts and never the reverse.
    let local = leaves.prop_recursive(3, 12, 3, move |inner| {
        prop::collection::vec(nest(inner, vec!["", "|indent(4)", "|trim"]), 1..3)
    });
    local
        .prop_recursive(2, 8, 3, |inner| {
            prop::collection::vec(prop_oneof![inner.prop_map(Include), Just(Printed)], 1..3)
        })
        .prop_flat_map(|body| {
            let small = || prop::collection::vec(prop::sample::select(vec![Literal, Printed, Comment]), 1..3);
            (small(), small(), small()).prop_map(move |(imported, parent, child)| {
                [body.clone(), vec![Imported(imported), Child(parent, child)]].concat()
            })
        })
}

#[derive(Default)]
struct Files(BTreeMap<String, String>);

impl Files {
    fn fresh(&mut self) -> String {
        let name = format!("f{}", self.0.len());
        self.0.insert(name.clone(), String::new());
        name
    }

    /// Appends `lines` to `file`, replacing `HERE` with the file's name and the line's number.
    fn add(&mut self, file: &str, lines: &str) {
        let text = self.0.get_mut(file).unwrap();
        for line in lines.split('\n') {
            *text += &(line.replace("HERE", &format!("{file}@{}", text.matches('\n').count() + 1)) + "\n");
        }
    }

    fn between(&mut self, file: &str, opening: &str, body: &[Part], closing: &str) {
        self.add(file, opening);
        body.iter().for_each(|part| self.write(file, part));
        self.add(file, closing);
    }

    fn write(&mut self, file: &str, part: &Part) {
        match part {
            Part::Literal => self.add(file, "- HERE: a\n\n  HERE"),
            Part::Printed => self.add(file, "HERE: {{ one }} {{ [two] }}"),
            Part::PrintedLines => self.add(file, r"  {{ 'HERE\nHERE' }}"),
            Part::Comment => self.add(file, "{# a\nb #}"),
            Part::Raw => self.add(file, "{% raw %}\nHERE {{ x }}\n{% endraw %}"),
            Part::Loop(body, false) => self.between(file, "{% for _ in [1, 2] %}", body, "{% endfor %}"),
            Part::Loop(body, true) => {
                self.between(file, "{% for _ in [1, 2] -%}\n\n", body, "{% endfor -%}\n")
            }
            Part::If(body, is_taken) => {
                self.between(file, &format!("{{% if {is_taken} %}}"), body, "{% else %}\nHERE\n{% endif %}")
            }
            Part::Filtered(body) => {
                self.between(file, "{% filter indent(2) %}", body, "HERE\n{% endfilter %}")
            }
            Part::Macro(body, filter) => {
                let name = format!("m{}", self.0[file].len());
                let call = format!("HERE\n{{% endmacro %}}\n- {{{{ {name}(){filter} }}}}");
                self.between(file, &format!("{{% macro {name}() %}}"), body, &call);
            }
            Part::Imported(body) => {
                let other = self.fresh();
                self.between(&other, "{% macro m(one, two) %}", body, "HERE\n{% endmacro %}");
                self.add(file, &format!("{{% import '{other}' as library %}}\n{{{{ library.m(1, 2) }}}}"));
            }
            Part::Include(body) => {
                let other = self.fresh();
                self.between(&other, "HERE", body, "HERE\n");
                self.add(file, &format!("{{% include '{other}' %}}"));
            }
            Part::Child(inherited, own) => {
                let (parent, child) = (self.fresh(), self.fresh());
                self.between(&parent, "HERE\n{% block b %}", inherited, "HERE\n{% endblock %}\nHERE\n");
                self.between(
                    &child,
                    &format!("{{% extends '{parent}' %}}\n{{% block b %}}\n{{{{ super() }}}}"),
                    own,
                    "{% endblock %}",
                );
                self.add(file, &format!("{{% include '{child}' %}}"));
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, ..crate::testing::seeded() })]

    #[test]
    fn every_line_is_traced_to_where_it_was_written(parts in parts(), has_header: bool, has_crlf: bool) {
        let (mut files, folder) = (Files::default(), tempfile::tempdir().unwrap());
        let top = files.fresh();
        files.between(&top, if has_header { "#jinja2: lstrip_blocks: True" } else { "HERE" }, &parts, "HERE");
        // Without a kind it might be a Secret, whose lines are masked.
        files.add(&top, "kind: Note");
        for (name, text) in &mut files.0 {
            *text = text.replace('\n', if has_crlf { "\r\n" } else { "\n" });
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let variables = serde_json::json!({"one": 1, "two": 2}).as_object().unwrap().clone();
        let templar: Arc<dyn Templar> = Arc::new(GivenVariables::new(variables));
        let (full_path, settings) = (&folder.path().join(&top), &Settings::default());
        let template = Template { path: &top, full_path, text: &files.0[&top], settings };
        let output = render(&template, &templar, Renderer::Native, &mut Vec::new()).unwrap();

        let trace = Trace::new(&top, output.text.clone(), output.origins, false);
        for (number, line) in (1..).zip(output.text.lines()) {
            let Some(claim) = line.split([' ', ':']).find(|word| word.contains('@')) else { continue };
            let spot = trace.locate_line(number);
            prop_assert_eq!(format!("{}@{}", spot.file, spot.line.unwrap_or_default()), claim);
            prop_assert!(spot.text.contains(claim) && spot.caveat.is_none());
            prop_assert_eq!(spot.variables.join(" "), if spot.text.contains("{{ one }}") { "one two" } else { "" });
        }
    }
}
