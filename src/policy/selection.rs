//! Tells an object that its user took off the tailnet from one that a changed setting of the operator no longer selects.
//!
//! One `helm upgrade` without the former values resets those settings, and must not cost every object its identity.

use tailkeeper_api::Ingress;
use tailkeeper_engine::{Name, Object};

use crate::base::{Problem, problem};
use crate::cache::bodies::IngressClass;
use crate::cache::{Index, ObjectExt, Secret, View};
use crate::records::parent::ParentRecord;
use crate::records::registration::Registration;
use crate::records::selection::Selection;
use crate::records::stored::has_our_address;

/// Why the object is held, if it is as it was when it was served and only a setting has moved.
pub fn lost(view: &View, object: &Object) -> Option<Problem> {
    if !object.has_our_finalizer() || object.meta.is_deleting() || object.may_be_ours(view.settings) {
        return None;
    }
    let selection = Selection::of(object)?;
    let is_unedited = match recorded(view, object)? {
        Some(recorded) => recorded == selection,
        // The official operator and earlier releases record nothing.
        None if selection == Selection::DefaultLoadBalancer => has_our_address(object),
        None => !names_another_controller(view, &selection),
    };
    if !is_unedited {
        return None;
    }
    let (change, fix) = match selection {
        Selection::IngressClass(class) => {
            let ours = &view.settings.ingress_class;
            (
                format!("the operator now serves the class {ours:?}, not {class:?}"),
                format!("set the chart's ingressClass.name back, or spec.ingressClassName to {ours:?}"),
            )
        }
        Selection::DefaultLoadBalancer => (
            "the operator no longer serves load balancers that name no class".into(),
            "set the chart's operatorConfig.defaultLoadBalancer back, or annotate it tailscale.com/expose: \"true\""
                .into(),
        ),
        Selection::Itself => return None,
    };
    Some(problem!(SettingChanged, "{change}, so it keeps what it has and gets nothing new; {fix}, or delete it"))
}

/// `None` if it has no identity here to lose.
fn recorded(view: &View, object: &Object) -> Option<Option<Selection>> {
    if let Some(registration) = Registration::among(view, &Index::RegisteredBy(object.meta.uid.clone())).next() {
        return Some(registration.selection.clone());
    }
    let mut secrets = view.members_of_kind::<Secret>(&Index::Children(object.subject()));
    let state = secrets.find(|secret| secret.state().device().is_some())?;
    Some(ParentRecord::of(state.meta()).and_then(|record| record.selection))
}

fn names_another_controller(view: &View, selection: &Selection) -> bool {
    let Selection::IngressClass(name) = selection else { return false };
    let controller = view.get::<IngressClass>(&Name::global(name)).and_then(|it| it.spec.as_ref()?.controller.clone());
    controller.is_some_and(|controller| controller != Ingress::CONTROLLER)
}
