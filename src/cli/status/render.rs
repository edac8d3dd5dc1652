//! Draws the status tree. The output stream drops the colours where they are not wanted.

use anstyle::{AnsiColor, Style};
use tailkeeper_engine::Name;

use super::tree::{Health, Node, Replica};
use crate::base::printable;

const DIM: Style = Style::new().dimmed();

struct Row {
    branch: String,
    label: String,
    style: Style,
    state: String,
    detail: String,
    /// The lines that lead down past what is said below the row.
    stem: String,
    /// What is wrong.
    remark: Option<String>,
    notes: Vec<String>,
}

pub fn tree(nodes: &[Node]) -> String {
    if nodes.is_empty() {
        return "Nothing is on the tailnet yet.\n".into();
    }
    let mut rows = Vec::new();
    nodes.iter().for_each(|node| add_node(&mut rows, node, "", ""));
    let width = |row: &Row| row.branch.chars().count() + row.label.chars().count();
    let label_width = rows.iter().map(width).max().unwrap_or(0);
    let state_width = rows.iter().map(|row| row.state.len()).max().unwrap_or(0);
    let mut text = String::new();
    for row in &rows {
        let Row { branch, label, style, state, detail, stem, remark, notes } = row;
        let bold = if branch.is_empty() { Style::new().bold() } else { Style::new() };
        let (gap, fill) = (" ".repeat(label_width - width(row)), " ".repeat(state_width - state.len()));
        text += format!("{branch}{bold}{label}{bold:#}{gap}  {style}{state}{style:#}{fill}  {}", printable(detail))
            .trim_end();
        text.push('\n');
        if let Some(message) = remark {
            text.extend(message.lines().map(|line| format!("{stem}  {style}{}{style:#}\n", printable(line))));
        }
        text.extend(notes.iter().map(|note| format!("{stem}  {DIM}{}{DIM:#}\n", printable(note))));
    }
    text
}

fn add_node(rows: &mut Vec<Row>, node: &Node, branch: &str, stem: &str) {
    let count = node.ready_replicas.zip(node.desired_replicas).map(|(ready, desired)| format!("{ready}/{desired}"));
    let mut detail =
        Vec::from_iter(count.into_iter().chain(node.variant.map(String::from)).chain(node.addresses.clone()));
    detail.extend((!node.tags.is_empty()).then(|| node.tags.join(",")));
    detail.extend(node.public.then(|| "PUBLIC through Funnel".into()));
    let mut left = node.replicas.len() + node.serves.len();
    let label = format!("{} {}", node.kind, Name::new(&node.namespace, &node.name));
    let mut head = row(branch, &format!("{stem}{}", if left > 0 { "│" } else { " " }), label, &node.health, detail);
    // A replica's problem is told once, beside the replica.
    head.remark.take_if(|_| node.replicas.iter().any(|replica| replica.health == node.health));
    let refresh = |fields: &Vec<String>| format!("inherited Pod template; a refresh changes {}", fields.join(", "));
    head.notes.extend(node.inherited.as_ref().map(refresh));
    if !node.refresh_closes.is_empty() {
        head.notes.push(format!("until `tailkeeper refresh`, {}", node.refresh_closes.join(", and ")));
    }
    rows.push(head);

    let mut next_limb = || {
        left -= 1;
        let (branch, below) = if left == 0 { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        (format!("{stem}{branch}"), format!("{stem}{below}"))
    };
    for Replica { name, health, device, ips } in &node.replicas {
        let (branch, below) = next_limb();
        let detail = device.iter().cloned().chain(ips.iter().map(ToString::to_string)).collect();
        rows.push(row(&branch, &below, name.clone(), health, detail));
    }
    for served in &node.serves {
        let (branch, below) = next_limb();
        add_node(rows, served, &branch, &below);
    }
}

fn row(branch: &str, stem: &str, label: String, health: &Health, detail: Vec<String>) -> Row {
    let colour = match health.reason {
        None => AnsiColor::Green,
        Some(cause) if cause.is_routine() => AnsiColor::Yellow,
        Some(_) => AnsiColor::Red,
    };
    Row {
        branch: branch.into(),
        label: printable(&label),
        style: colour.on_default(),
        state: health.reason.map_or("Ready".into(), |cause| cause.to_string()),
        detail: detail.join("  "),
        stem: stem.into(),
        remark: (!health.ready).then(|| health.message.clone()),
        notes: Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::problem;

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
