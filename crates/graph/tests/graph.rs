//! The text form, `compare` and the driver, on a toy dialect of integer arithmetic.

use std::cell::Cell;

use penstock_graph::*;

static NEGATE: Op = Op { inputs: Arity::exactly(1), ..Op::new("Negate") };
static ADD: Op = Op { inputs: Arity::exactly(2), ..Op::new("Add") };
static SUBTRACT: Op = Op { inputs: Arity::exactly(2), ..Op::new("Subtract") };
static LOAD: Op = Op { effects: Effects::READS, ..Op::new("Load") };
static STORE: Op = Op { effects: Effects::WRITES, ..Op::new("Store") };
static HOLD: Op = Op::new("Hold");

const CANCEL: Rule = rule!(cancel, Exact, NEGATE(NEGATE(x)) => |cx| Ok(x));
const TO_SUBTRACT: Rule = rule!(to_subtract, Exact, ADD(x, inner @ NEGATE(y)) => |cx| {
    let difference = cx.add(&SUBTRACT, &[x, y], Attrs::new());
    require!(cx.has_one_use(inner), "the negation is needed anyway");
    Ok(difference)
});
const TO_ADD: Rule = rule!(to_add, Exact, SUBTRACT(x, y) => |cx| {
    let negated = cx.add(&NEGATE, &[y], Attrs::new());
    Ok(cx.add(&ADD, &[x, negated], Attrs::new()))
});
const TO_FLOAT: Rule = rule!(to_float, Inexact, NEGATE(_) => |cx| Ok(cx.add_constant(0.5)));
const FIRST: Rule = rule!(first, Exact, HOLD(x, rest @ ..) => |cx| {
    require!(!rest.is_empty(), "there is only one");
    Ok(x)
});

struct Named(String);

impl Object for Named {
    fn name(&self) -> &str {
        &self.0
    }
}

struct Toy;

impl Dialect for Toy {
    fn op(&self, name: &str) -> Option<&'static Op> {
        [&NEGATE, &ADD, &SUBTRACT, &LOAD, &STORE, &HOLD].as_slice().op(name)
    }

    fn object(&self, name: &str) -> Option<Attr> {
        (name != "missing").then(|| Attr::object(Named(name.to_string())))
    }
}

fn evaluate(graph: &Graph) -> Vec<i64> {
    let mut values: Vec<i64> = (0..graph.value_bound() as i64).map(|index| 7 * index + 3).collect();
    for node in graph.nodes_in(Graph::ROOT).filter(|node| node.results().len() == 1) {
        let inputs: Vec<i64> = node.inputs().iter().map(|input| values[input.index()]).collect();
        values[node.result().index()] = match node.op().name {
            "Negate" => -inputs[0],
            "Add" => inputs[0] + inputs[1],
            "Subtract" => inputs[0] - inputs[1],
            _ => inputs.first().copied().unwrap_or(0),
        };
    }
    graph.outputs().iter().map(|output| values[output.index()]).collect()
}

#[test]
fn text_cases_hold() {
    let transform = |names: &str, graph: &mut Graph| {
        let all = [&CANCEL, &TO_SUBTRACT, &TO_ADD, &TO_FLOAT, &FIRST];
        let named = all.into_iter().filter(|rule| names.split(' ').any(|name| name == rule.name));
        rewrite(graph, &named.map(|rule| rule as &dyn Rewrite).collect::<Vec<_>>())
    };
    let same = |before: &Graph, after: &Graph| match (evaluate(before), evaluate(after)) {
        (a, b) if a == b => Ok(()),
        (a, b) => Err(format!("{a:?} became {b:?}")),
    };
    cases::run(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases"), &Toy, &transform, &same);
}

fn difference(first: &str, second: &str) -> Option<String> {
    let [first, second] = [first, second].map(|text| Graph::parse(&text.replace(';', "\n"), &Toy).unwrap());
    compare(&first, &second).err()
}

#[test]
fn compare_ignores_names_and_the_order_of_pure_nodes() {
    let first = "input %x; %a = Negate %x; %c = Constant value=1; %b = Add %c, %c; Return %a, %b";
    let second =
        "input %y; %0 = Constant value=1; %1 = Constant value=1; %2 = Add %0, %1; %3 = Negate %y; Return %3, %2";
    assert_eq!(difference(first, second), None);
}

#[test]
fn compare_names_the_difference() {
    for (first, second, reason) in [
        (
            "%0 = Constant value=0.0; Return %0",
            "%0 = Constant value=-0.0; Return %0",
            "`%0 = Constant` has value 0.0 in",
        ),
        ("input %x, %y; Return %x", "input %x, %y; Return %y", "input 0 of `Return` is %x in the first graph and %y"),
        ("input %x: int; Return", "input %x: float; Return", "input 0 is int in the first graph and float"),
        ("input %x; %0 = Negate %x; Return %0", "input %x; %0 = Hold %x; Return %0", "has `%0 = Negate` where"),
        ("input %x; %0 = Negate %x; Return %x", "input %x; Return %x", "only the first graph has `%0 = Negate`"),
        ("%0 = Load; Store; Return %0", "Store; %0 = Load; Return %0", "after different writes"),
        ("%0 = Hold; Return %0, %0", "%0 = Hold; %1 = Hold; Return %0, %1", "shared by different users"),
        ("Store a=1; Store a=2; Return", "Store a=2; Store a=1; Return", "has a 1 in the first graph and 2"),
        ("Hold f=graph {input %x; Return %x}; Return", "Hold f=graph {Return}; Return", "differs inside `f`"),
    ] {
        let found = difference(first, second).unwrap_or_default();
        assert!(found.contains(reason), "{found:?} lacks {reason:?}");
    }
}

#[test]
fn deep_nesting_is_refused() {
    let error = Graph::parse(&format!("Hold a={}", "[".repeat(100_000)), &Toy).unwrap_err();
    assert!(error.0.contains("levels of nesting"), "{error}");
}

#[test]
fn dot_keeps_text_as_text() {
    let dot = Graph::parse(r#"%0 = Hold a="\"]; x -> y &lt;"; Return %0"#.replace("; R", "\nR").as_str(), &Toy)
        .unwrap()
        .to_dot();
    assert!(dot.contains(r#"[label="Hold\na=\"\\\"]; x -> y &amp;lt;\""];"#), "{dot}");
}

struct Counted(Rule, Cell<usize>);

impl Rewrite for Counted {
    fn name(&self) -> &str {
        self.0.name
    }

    fn exactness(&self) -> Exactness {
        self.0.exactness
    }

    fn root(&self) -> Option<&'static Op> {
        self.0.root
    }

    fn apply(&self, cx: &mut Rewriter<'_>, node: NodeId) -> Result<Replacement, Skip> {
        self.1.set(self.1.get() + 1);
        self.0.apply(cx, node)
    }
}

#[test]
fn the_driver_tries_each_node_about_once() {
    let mut graph = Graph::new();
    let x = graph.add_input(Graph::ROOT, Type::Any);
    let end = (0..10_000).fold(x, |value, _| graph.add(&NEGATE, &[value], Attrs::new()));
    graph.set_outputs(&[end]);
    let rule = Counted(CANCEL, Cell::new(0));
    let report = rewrite(&mut graph, &[&rule]).unwrap();
    assert_eq!((graph.outputs(), report.to_string().as_str()), (&[x][..], "cancel fired 5000 times\n"));
    assert_eq!(rule.1.get(), 10_000);
}
