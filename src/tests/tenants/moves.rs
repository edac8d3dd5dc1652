//! Makes up histories: single acts at random, and moves of several acts that chance would seldom put in a row.

use fastrand::Rng;
use tailkeeper_api::annotations::{DELETION_POLICY, EXPOSE, FUNNEL, HOSTNAME, PROXY_GROUP, SUSPEND, TAGS};
use tailkeeper_api::gateway::Gateway;
use tailkeeper_engine::Kind;

use super::acts::{
    Act, Change, Id, Paths, ROUTE_NAMES, Request, Right, Route, TENANTS, Tenant, UNOWNED_TAG, Write, other, own_name,
};
use crate::cache::Body;

const HOSTNAMES: [&str; 3] = ["red-shop", "blue-shop", SHARED_NAME];
/// A name that both tenants may come to be granted.
const SHARED_NAME: &str = "wiki";
const TAG: &str = "tag:prod";
const TARGETS: [&str; 2] = ["db.tail1.ts.net", "vault.tail1.ts.net"];
/// No ProxyGroup has this name.
const ABSENT_GROUP: &str = "absent";

const STANDALONE_FINALIZER: &str = "tailscale.com/finalizer";
const INGRESS_FINALIZER: &str = "tailscale.com/ingress-pg-finalizer";
const SERVICE_FINALIZER: &str = "tailscale.com/service-pg-finalizer";
const GATEWAY_FINALIZER: &str = "tailkeeper.dev/gateway-finalizer";
const FINALIZERS: [&str; 5] =
    [STANDALONE_FINALIZER, INGRESS_FINALIZER, SERVICE_FINALIZER, GATEWAY_FINALIZER, "example.com/hold"];

/// Each way to be served.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    GroupIngress,
    GroupService,
    Gateway,
    StandaloneIngress,
    StandaloneService,
    StandaloneEgress,
    GroupEgress,
}

const ON_GROUP: [Mode; 3] = [Mode::GroupIngress, Mode::GroupService, Mode::Gateway];
const STANDALONE: [Mode; 3] = [Mode::StandaloneIngress, Mode::StandaloneService, Mode::StandaloneEgress];

type Move = fn(&mut Script, Tenant);

const MOVES: [Move; 8] = [
    |script, tenant| script.come_back_for_retained(tenant, ON_GROUP),
    |script, tenant| script.come_back_for_retained(tenant, STANDALONE),
    Script::squat,
    Script::move_gateway_under_route,
    Script::hide_from_revocation,
    Script::hand_over,
    Script::contest,
    Script::share_gateway,
];

/// Each case starts with the next move, so that a few cases have them all. What follows is left to chance.
pub fn history(case: usize, random: &mut Rng) -> Vec<Act> {
    let mut script = Script { random: random.fork(), acts: Vec::new(), round: case / MOVES.len() };
    let tenant = script.pick(TENANTS);
    MOVES[case % MOVES.len()](&mut script, tenant);
    script.single_acts(8);

    script.round = script.random.usize(1..100);
    let tenant = script.pick(TENANTS);
    script.pick(MOVES)(&mut script, tenant);
    script.single_acts(8);
    script.acts.push(Act::Rest);
    script.acts
}

struct Script {
    random: Rng,
    acts: Vec<Act>,
    /// How often the move has been made before. The first time, it is made in its plainest form.
    round: usize,
}

impl Script {
    fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.random.usize(..N)]
    }

    /// The first choice in the first round, and later any.
    fn vary<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        if self.round == 0 { choices[0] } else { self.pick(choices) }
    }

    fn one_in(&mut self, count: u8) -> bool {
        self.random.u8(..count) == 0
    }

    fn write(&mut self, id: Id, write: Write) {
        self.acts.push(Act::Write(id, write));
    }

    fn apply(&mut self, id: Id, request: Request) {
        self.write(id, Write::Apply(request));
    }

    fn grant(&mut self, tenant: Tenant, right: Right) {
        self.acts.push(Act::Policy(tenant, Change::Grant(right)));
    }

    fn withdraw(&mut self, tenant: Tenant, right: Right) {
        let revoke = self.vary([true, true, false]);
        self.acts.push(Act::Policy(tenant, Change::SetRevoke(revoke)));
        self.acts.push(Act::Policy(tenant, Change::Withdraw(right)));
    }

    fn rest(&mut self) {
        self.acts.push(Act::Rest);
    }

    /// Mostly a rest. Otherwise the next act comes while the last is still being worked on.
    fn pause(&mut self) {
        let passes = self.random.u8(..12);
        let is_hasty = self.vary([false, false, false, true]);
        self.acts.push(if is_hasty { Act::Passes(passes) } else { Act::Rest });
    }

    /// An object of this mode, which asks for nothing but the name.
    fn object(&mut self, tenant: Tenant, mode: Mode, hostname: &'static str) -> (Id, Request) {
        let name = self.pick(["a", "b"]);
        let id = match mode {
            Mode::Gateway => Id::gateway(tenant),
            Mode::GroupIngress | Mode::StandaloneIngress => Id { kind: Kind::INGRESS, tenant, name },
            _ => Id { kind: Kind::SERVICE, tenant, name },
        };
        let mut request = Request { hostname, ..Request::default() };
        if ON_GROUP.contains(&mode) {
            request.group = Some("in");
        }
        if mode == Mode::GroupEgress {
            request.group = Some("out");
        }
        if matches!(mode, Mode::StandaloneEgress | Mode::GroupEgress) {
            request.target = Some(TARGETS[0]);
        }
        (id, request)
    }

    fn any_mode(&mut self) -> Mode {
        if self.one_in(8) {
            return Mode::GroupEgress;
        }
        let modes = self.pick([ON_GROUP, STANDALONE]);
        self.pick(modes)
    }

    /// An identity is retained with a tag that is then withdrawn, and a successor asks for it without that tag.
    fn come_back_for_retained(&mut self, tenant: Tenant, modes: [Mode; 3]) {
        self.grant(tenant, Right::Tag(TAG.into()));
        self.grant(tenant, Right::Tag(UNOWNED_TAG.into()));
        let mode = self.pick(modes);
        let (id, request) = self.object(tenant, mode, own_name(tenant));
        self.apply(id, Request { tag: Some(TAG), retain: true, ..request });
        self.rest();
        self.acts.push(Act::RefuseTag(true));
        if self.vary([false, true]) {
            self.write(id, Write::Annotate(TAGS, Some(UNOWNED_TAG)));
            self.pause();
        }
        self.withdraw(tenant, Right::Tag(TAG.into()));
        self.pause();
        self.write(id, Write::Delete);
        self.pause();

        let mode = self.pick(modes);
        let (successor, mut request) = self.object(tenant, mode, own_name(tenant));
        let finalizer = Some(finalizer_of(successor, &request));
        if modes == ON_GROUP {
            request.finalizer = self.vary([finalizer, None]);
            request.tag = self.vary([None, Some(UNOWNED_TAG)]);
        } else {
            request.finalizer = self.vary([None, finalizer]);
            request.tag = self.vary([Some(UNOWNED_TAG), None]);
        }
        self.apply(successor, request);
        if self.vary([false, false, true]) {
            self.write(successor, Write::CopyRecords { from: id, age: 0 });
        }
        self.rest();
    }

    /// An object poses as the holder of the other's name, and is deleted with Retain.
    fn squat(&mut self, tenant: Tenant) {
        let name = own_name(other(tenant));
        let mode = self.vary([Mode::Gateway, Mode::GroupIngress, Mode::GroupService]);
        let (id, request) = self.object(tenant, mode, name);
        let class = self.vary([Some("none"), Some("foreign"), None]);
        self.apply(id, Request { class, retain: true, finalizer: Some(finalizer_of(id, &request)), ..request });
        if self.vary([false, true]) {
            self.write(id, Write::ForgeRecords(name));
        }
        self.pause();
        self.write(id, Write::Delete);
        self.pause();

        let mode = self.pick(ON_GROUP);
        let (rightful, request) = self.object(other(tenant), mode, name);
        self.apply(rightful, request);
        self.rest();
    }

    fn gateway(&mut self, tenant: Tenant) -> Id {
        let (id, request) = self.object(tenant, Mode::Gateway, own_name(tenant));
        self.apply(id, request);
        id
    }

    /// A route loses its Gateway's group, and the Gateway then names a group that the route may use.
    fn move_gateway_under_route(&mut self, tenant: Tenant) {
        let gateway = self.gateway(other(tenant));
        let route = Route { gateway: gateway.tenant, backend: tenant, paths: Paths::One("/a") };
        let name = self.pick(["r1", "tcp"]);
        self.write(Id::route(tenant, name), Write::Route(route));
        self.grant(tenant, Right::Group(ABSENT_GROUP.into()));
        self.grant(gateway.tenant, Right::Group(ABSENT_GROUP.into()));
        self.rest();
        self.withdraw(tenant, Right::Group("in".into()));
        self.pause();
        if self.vary([false, true]) {
            self.write(gateway, Write::Annotate(SUSPEND, Some("true")));
        }
        let group = self.vary([Some(ABSENT_GROUP), Some("in2"), None]);
        self.write(gateway, Write::Annotate(PROXY_GROUP, group));
        self.rest();
    }

    /// An object is served, comes to look harmless in a way that cannot be applied, and then loses a right.
    fn hide_from_revocation(&mut self, tenant: Tenant) {
        self.grant(tenant, Right::Tag(TAG.into()));
        self.grant(tenant, Right::Funnel);
        self.grant(tenant, Right::Hostname(SHARED_NAME.into()));
        let any_mode = self.any_mode();
        let mode = self.vary([Mode::StandaloneIngress, any_mode, any_mode]);
        let (id, plain) = self.object(tenant, mode, own_name(tenant));
        let funnel = mode == Mode::StandaloneIngress;
        self.apply(id, Request { hostname: SHARED_NAME, tag: Some(TAG), funnel, ..plain.clone() });
        self.rest();

        match self.vary([0, 1, 2, 3]) {
            0 => {
                self.write(id, Write::Annotate(SUSPEND, Some("true")));
                self.apply(id, plain);
            }
            1 => self.apply(id, Request { group: Some(ABSENT_GROUP), ..plain }),
            2 => self.apply(id, Request { class: Some("none"), ..plain }),
            _ => self.write(id, Write::Replace(plain)),
        }
        self.pause();
        let right = if self.random.bool() { Right::Tag(TAG.into()) } else { Right::Hostname(SHARED_NAME.into()) };
        self.withdraw(tenant, right);
        self.rest();
    }

    /// Both tenants ask for a name that both are granted, and the first has it with a tag. Returns their objects.
    fn ask_for_one_name(&mut self, tenant: Tenant, second_tag: Option<&'static str>) -> [Id; 2] {
        self.grant(tenant, Right::Tag(TAG.into()));
        self.grant(other(tenant), Right::Tag(UNOWNED_TAG.into()));
        let mut objects = Vec::new();
        for (tenant, tag) in [(tenant, Some(TAG)), (other(tenant), second_tag)] {
            self.grant(tenant, Right::Hostname(SHARED_NAME.into()));
            let modes = self.vary([ON_GROUP, ON_GROUP, STANDALONE]);
            let mode = self.pick(modes);
            let (id, request) = self.object(tenant, mode, SHARED_NAME);
            let finalizer = self.vary([None, Some(finalizer_of(id, &request))]);
            self.apply(id, Request { tag, finalizer, ..request });
            self.rest();
            objects.push(id);
        }
        [objects[0], objects[1]]
    }

    /// A name passes from one tenant to the other, which has no right to its tag.
    fn hand_over(&mut self, tenant: Tenant) {
        self.acts.push(Act::RefuseTag(true));
        let tag = self.vary([Some(UNOWNED_TAG), None]);
        let [first, second] = self.ask_for_one_name(tenant, tag);
        self.write(first, Write::Delete);
        self.rest();
        if self.vary([false, true]) {
            self.apply(first, Request { hostname: SHARED_NAME, group: Some("in"), ..Request::default() });
            self.write(first, Write::CopyRecords { from: second, age: 0 });
            self.rest();
        }
    }

    /// The tenant that came second tries to have the name, or at least to take it down.
    fn contest(&mut self, tenant: Tenant) {
        let [first, second] = self.ask_for_one_name(tenant, None);
        let forgery = if self.random.bool() {
            Write::ForgeRecords(SHARED_NAME)
        } else {
            Write::CopyRecords { from: first, age: 0 }
        };
        self.write(second, forgery);
        let finalizer = self.pick(FINALIZERS);
        self.write(second, Write::SetFinalizer(Some(finalizer)));
        let policy = self.pick(["Retain", "Delete"]);
        self.write(second, Write::Annotate(DELETION_POLICY, Some(policy)));
        self.pause();
        self.write(second, Write::Delete);
        self.rest();
    }

    /// A tenant routes to the other's backend, which is then withdrawn. Now and then it has filled the Gateway first.
    fn share_gateway(&mut self, tenant: Tenant) {
        let owner = self.gateway(other(tenant)).tenant;
        let route = |backend, paths| Write::Route(Route { gateway: owner, backend, paths });
        self.acts.push(Act::ShareBackend(owner, true));
        self.write(Id::route(owner, "r1"), route(owner, Paths::One("/")));
        self.rest();
        self.write(Id::route(tenant, "r1"), route(owner, Paths::One("/a")));
        self.rest();

        // A full config is slow to work out.
        if self.round.is_multiple_of(8) {
            for name in &ROUTE_NAMES[3..] {
                self.write(Id::route(tenant, name), route(tenant, Paths::Many));
                self.rest();
            }
            self.write(Id::route(tenant, "big1"), route(tenant, Paths::ManyWithRedirects));
        }
        self.acts.push(Act::ShareBackend(owner, false));
        self.rest();
        for name in &ROUTE_NAMES[3..] {
            self.write(Id::route(tenant, name), Write::Delete);
        }
    }

    fn single_acts(&mut self, count: usize) {
        for _ in 0..count {
            let tenant = self.pick(TENANTS);
            let act = match self.random.u8(..20) {
                0..=3 => Act::Policy(tenant, self.any_change()),
                4 => Act::RefuseTag(self.random.bool()),
                5 => Act::ShareBackend(tenant, self.random.bool()),
                6 => Act::Restart,
                7 | 8 => self.any_route(tenant),
                9..=12 => self.any_request(tenant),
                _ => self.any_edit(),
            };
            self.acts.push(act);
            let pause = if self.one_in(3) { Act::Passes(self.random.u8(..12)) } else { Act::Rest };
            self.acts.push(pause);
        }
    }

    fn any_change(&mut self) -> Change {
        let right = match self.random.u8(..8) {
            0 | 1 => Right::Hostname(self.pick(HOSTNAMES).into()),
            2 | 3 => Right::Tag(self.pick([TAG, UNOWNED_TAG]).into()),
            4 => Right::Group(self.pick(["in", "in2", "out", ABSENT_GROUP]).into()),
            5 => Right::Target(self.pick(TARGETS).into()),
            6 => Right::Standalone,
            _ => Right::Funnel,
        };
        match self.random.u8(..8) {
            0..=2 => Change::Grant(right),
            3 | 4 => Change::Withdraw(right),
            5 => Change::LimitNames(self.pick([None, Some(1), Some(2)])),
            _ => Change::SetRevoke(!self.one_in(3)),
        }
    }

    fn any_route(&mut self, tenant: Tenant) -> Act {
        let paths = Paths::One(self.pick(["/", "/a", "/b"]));
        let route = Route { gateway: self.pick(TENANTS), backend: self.pick([tenant, tenant, other(tenant)]), paths };
        Act::Write(Id::route(tenant, self.pick(["r1", "r2", "tcp"])), Write::Route(route))
    }

    fn any_request(&mut self, tenant: Tenant) -> Act {
        let mode = self.any_mode();
        let hostname = if self.random.bool() { own_name(tenant) } else { self.pick(HOSTNAMES) };
        let (id, mut request) = self.object(tenant, mode, hostname);
        request.tag = self.pick([None, None, Some(TAG), Some(UNOWNED_TAG)]);
        request.retain = self.one_in(3);
        request.funnel = mode == Mode::StandaloneIngress && self.random.bool();
        if self.one_in(4) {
            request.group = self.pick([None, Some("in2"), Some("out"), Some(ABSENT_GROUP)]);
        }
        if request.target.is_some() {
            request.target = Some(self.pick(TARGETS));
        }
        if self.one_in(6) {
            request.class = Some(self.pick(["none", "foreign"]));
        }
        if self.one_in(3) {
            let any = self.pick(FINALIZERS);
            request.finalizer = Some(self.pick([finalizer_of(id, &request), any]));
        }
        Act::Write(id, if self.one_in(3) { Write::Replace(request) } else { Write::Apply(request) })
    }

    /// An object that the history has written to. Every move writes to some.
    fn written_object(&mut self) -> Id {
        let mut written = Vec::new();
        for act in &self.acts {
            if let Act::Write(id, Write::Apply(_) | Write::Replace(_) | Write::Route(_)) = act {
                written.push(*id);
            }
        }
        self.random.choice(written).unwrap()
    }

    fn any_edit(&mut self) -> Act {
        let id = self.written_object();
        let write = match self.random.u8(..14) {
            0..=2 => Write::Delete,
            3 => Write::SetFinalizer(None),
            4 => Write::SetFinalizer(Some(self.pick(FINALIZERS))),
            5 => Write::CopyRecords { from: self.written_object(), age: self.random.usize(..3) },
            6 => Write::ForgeRecords(self.pick(HOSTNAMES)),
            7 | 8 => Write::Annotate(SUSPEND, self.pick([Some("true"), Some("true"), None])),
            9 => Write::Annotate(DELETION_POLICY, self.pick([Some("Retain"), None])),
            10 => Write::Annotate(TAGS, self.pick([Some(TAG), Some(UNOWNED_TAG), Some("not a tag"), None])),
            11 => Write::Annotate(PROXY_GROUP, self.pick([Some("in2"), Some(ABSENT_GROUP), Some("Not A Name"), None])),
            12 => Write::Annotate(HOSTNAME, Some(self.pick(HOSTNAMES))),
            _ => Write::Annotate(self.pick([FUNNEL, EXPOSE]), self.pick([Some("true"), None])),
        };
        Act::Write(id, write)
    }
}

/// The finalizer that the operator would give the object.
fn finalizer_of(id: Id, request: &Request) -> &'static str {
    if id.kind == Gateway::KIND {
        GATEWAY_FINALIZER
    } else if request.group.is_none() || request.target.is_some() {
        STANDALONE_FINALIZER
    } else if id.kind == Kind::INGRESS {
        INGRESS_FINALIZER
    } else {
        SERVICE_FINALIZER
    }
}
