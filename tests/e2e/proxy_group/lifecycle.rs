use super::*;

#[test]
fn an_egress_group_is_provisioned_and_leaves_nothing_behind() {
    let w = shared();
    let group = ready_group(w, "life-egress", json!({ "type": "egress" }));
    assert_eq!(group["status"]["devices"][1]["hostname"], "life-egress-1");
    assert_eq!(config(w, "life-egress-0")["Hostname"], "life-egress-0");
    let mark = w.settle("life-egress");
    w.assert_no_changes(mark, "life-egress");
    w.delete_and_wait(KIND, "life-egress");
    w.assert_nothing_left("life-egress", "life-egress");
    w.assert_nothing_forbidden();
}
