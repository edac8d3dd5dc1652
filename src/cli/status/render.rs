//! Draws the status tree. The output stream drops the colours where they are not wanted.

use anstyle::{AnsiColor, Style};
use tailkeeper_engine::Name;

use super::operator::Operator;
use super::tree::{Health, Node, Replica};
use crate::base::printable;

const DIM: Style = Style::new().dimmed();
const WARNING: Style = AnsiColor::Yellow.on_default();
const FAULT: Style = AnsiColor::Red.on_default();

/// What goes above the tree, unless an operator is known to run.
pub fn banner(operator: &Operator) -> String {
    match operator {
        Operator::Running | Operator::Official => String::new(),
        Operator::NotRunning { message } => format!(
            "{FAULT}{}{FAULT:#}\nNo change is applied, and what is marked stale may have failed since.\n\n",
            printable(message)
        ),
        Operator::Unknown { message } => format!("{DIM}note: {}{DIM:#}\n", printable(message)),
    }
}

/// Draws the nodes as a tree, with their states in one column.
pub fn tree(nodes: &[Node]) -> String {
    if nodes.is_empty() {
        return "Nothing is on the tailnet yet.\n".into();
    }
    let mut rows = Vec::new();
    for node in nodes {
        add_rows(&mut rows, node, &Indent::default());
    }

    let widths = ColumnWidths {
        label: rows.iter().map(Row::label_width).max().unwrap_or(0),
        state: rows.iter().map(|row| row.state.len()).max().unwrap_or(0),
    };
    rows.iter().map(|row| row.draw(&widths)).collect()
}

/// The lines of the tree to the left of an entry. Both parts are empty at the top level.
#[derive(Clone, Default)]
struct Indent {
    /// Before the entry's own line, such as `│  ├─ `.
    first_line: String,
    /// Before each line below it, such as `│  │  `.
    continuation: String,
}

impl Indent {
    /// The indent of the child at `index`, among `count` children.
    fn of_child(&self, index: usize, count: usize) -> Self {
        let is_last = index + 1 == count;
        let (branch, below) = if is_last { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        let parent = &self.continuation;
        Self { first_line: format!("{parent}{branch}"), continuation: format!("{parent}{below}") }
    }
}

/// Adds the row of a node, then those of its replicas, then those of all that it serves.
fn add_rows(rows: &mut Vec<Row>, node: &Node, indent: &Indent) {
    let child_count = node.replicas.len() + node.serves.len();
    let mut own_indent = indent.clone();
    // The line to its children runs down past its message and notes.
    own_indent.continuation.push(if child_count > 0 { '│' } else { ' ' });
    rows.push(node_row(node, own_indent));

    for (index, replica) in node.replicas.iter().enumerate() {
        rows.push(replica_row(replica, indent.of_child(index, child_count)));
    }
    for (index, served) in node.serves.iter().enumerate() {
        add_rows(rows, served, &indent.of_child(node.replicas.len() + index, child_count));
    }
}

fn node_row(node: &Node, indent: Indent) -> Row {
    let label = format!("{} {}", node.kind, Name::new(&node.namespace, &node.name));
    let mut row = Row::new(indent, &label, &node.health, node_details(node));

    // A replica's problem is shown once, beside the replica.
    if node.replicas.iter().any(|replica| replica.health == node.health) {
        row.message = None;
    }
    row.warnings = node.warnings.clone();
    if let Some(service) = &node.tailscale_service
        && service.shared
    {
        row.warnings.push(format!(
            "another cluster serves {} too, so callers may land there; if that is not meant, choose another hostname",
            service.name
        ));
    }
    if let Some(fields) = &node.inherited {
        row.notes.push(format!("runs an older Pod template; `tailkeeper refresh` changes {}", fields.join(", ")));
    }
    if !node.refresh_closes.is_empty() {
        row.notes.push(format!("until `tailkeeper refresh`, {}", node.refresh_closes.join(", and ")));
    }
    row
}

fn node_details(node: &Node) -> Vec<String> {
    let mut details = Vec::new();
    if node.stale {
        details.push("(stale)".into());
    }
    if let (Some(ready), Some(desired)) = (node.ready_replicas, node.desired_replicas) {
        details.push(format!("{ready}/{desired}"));
    }
    if let Some(variant) = node.variant {
        details.push(variant.into());
    }
    details.extend_from_slice(&node.addresses);
    if let Some(service) = &node.tailscale_service {
        let addresses = service.addresses.iter().map(ToString::to_string);
        details.extend(addresses.filter(|address| !node.addresses.contains(address)));
        details.push(service.name.clone());
    }
    if !node.tags.is_empty() {
        details.push(node.tags.join(","));
    }
    if node.public {
        details.push("PUBLIC through Funnel".into());
    }
    details
}

fn replica_row(replica: &Replica, indent: Indent) -> Row {
    let mut details = Vec::new();
    if let Some(device) = &replica.device {
        details.push(device.clone());
    }
    details.extend(replica.ips.iter().map(ToString::to_string));
    Row::new(indent, &replica.name, &replica.health, details)
}

struct ColumnWidths {
    label: usize,
    state: usize,
}

/// A line with a label, a state and details, and the lines of text below it.
struct Row {
    indent: Indent,
    label: String,
    state: String,
    /// The colour of the state and the message.
    style: Style,
    details: String,
    /// What is wrong.
    message: Option<String>,
    warnings: Vec<String>,
    notes: Vec<String>,
}

impl Row {
    fn new(indent: Indent, label: &str, health: &Health, details: Vec<String>) -> Self {
        let colour = match health.reason {
            None => AnsiColor::Green,
            Some(cause) if cause.is_routine() => AnsiColor::Yellow,
            Some(_) => AnsiColor::Red,
        };
        Self {
            indent,
            label: printable(label),
            state: health.reason.map_or("Ready".into(), |cause| cause.to_string()),
            style: colour.on_default(),
            details: printable(&details.join("  ")),
            message: if health.ready { None } else { Some(health.message.clone()) },
            warnings: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// The width of the label, with its indent.
    fn label_width(&self) -> usize {
        self.indent.first_line.chars().count() + self.label.chars().count()
    }

    /// In a format string, `{style}` switches a style on and `{style:#}` switches it off.
    fn draw(&self, widths: &ColumnWidths) -> String {
        let Self { indent: Indent { first_line, continuation }, label, state, style, details, .. } = self;
        let is_top_level = first_line.is_empty();
        let emphasis = if is_top_level { Style::new().bold() } else { Style::new() };
        let label_padding = " ".repeat(widths.label - self.label_width());
        let state_padding = " ".repeat(widths.state - state.len());

        let label_column = format!("{first_line}{emphasis}{label}{emphasis:#}{label_padding}");
        let state_column = format!("{style}{state}{style:#}{state_padding}");
        let mut text = format!("{label_column}  {state_column}  {details}").trim_end().to_owned();
        text.push('\n');

        if let Some(message) = &self.message {
            for line in message.lines() {
                text += &format!("{continuation}  {style}{}{style:#}\n", printable(line));
            }
        }
        for warning in &self.warnings {
            text += &format!("{continuation}  {WARNING}{}{WARNING:#}\n", printable(warning));
        }
        for note in &self.notes {
            text += &format!("{continuation}  {DIM}{}{DIM:#}\n", printable(note));
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::problem;
    use crate::cli::status::tree::TailscaleService;

    #[test]
    fn a_shared_name_is_shown_with_each_address_once() {
        let addresses = vec![[100, 100, 0, 1].into(), [100, 100, 0, 2].into()];
        let service = Node {
            kind: "Service",
            name: "web".into(),
            health: None.into(),
            addresses: vec!["100.100.0.1".into()],
            tailscale_service: Some(TailscaleService { name: "svc:web".into(), addresses, shared: true }),
            ..Node::default()
        };
        let text = anstream::adapter::strip_str(&tree(&[service])).to_string();
        let expected = "Service web  Ready  100.100.0.1  100.100.0.2  svc:web\n   another cluster serves svc:web too";
        assert!(text.starts_with(expected), "{text}");
    }

    #[test]
    fn a_replicas_cause_is_shown_once_and_cannot_steer_the_terminal() {
        let crash = || Health::from(Some(problem!(CrashLoop, "see \x1b[2Jthe log")));
        let replicas = vec![
            Replica { name: "pg-0".into(), health: crash(), device: None, ips: vec![] },
            Replica {
                name: "pg-1".into(),
                health: None.into(),
                device: Some("pg-1.t.ts.net".into()),
                ips: vec![[100, 64, 0, 1].into()],
            },
        ];
        let group = Node {
            kind: "ProxyGroup",
            name: "pg".into(),
            variant: Some("egress"),
            health: crash(),
            desired_replicas: Some(2),
            ready_replicas: Some(1),
            tags: vec!["tag:a".into(), "tag:b".into()],
            replicas,
            ..Node::default()
        };
        let expected = "\
ProxyGroup pg  CrashLoop  1/2  egress  tag:a,tag:b
├─ pg-0        CrashLoop
│    see \\u{1b}[2Jthe log
└─ pg-1        Ready      pg-1.t.ts.net  100.64.0.1
";
        assert_eq!(anstream::adapter::strip_str(&tree(&[group])).to_string(), expected);
    }
}
