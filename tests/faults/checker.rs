use ackord_tests::Tally;

pub fn counts_each_kind_of_wrong() -> Result<(), libtest_mimic::Failed> {
    let tally = |dispatches: &[i64]| Tally::of([[1, 7], [2, 8], [3, 7]], dispatches);
    let right = Tally { orders: 3, dispatches: 3, ..Tally::default() };
    assert_eq!(tally(&[2, 1, 3]), right);
    assert!(right.is_right());
    for (dispatches, wrong) in [
        (&[1, 3][..], Tally { dispatches: 2, lost: 1, ..right }),
        (&[1, 2, 2, 3], Tally { dispatches: 4, doubled: 1, ..right }),
        (&[3, 2, 1], Tally { misordered: 1, ..right }),
        (&[1, 2, 3, 4], Tally { dispatches: 4, phantom: 1, ..right }),
    ] {
        assert_eq!(tally(dispatches), wrong);
        assert!(!wrong.is_right());
    }
    Ok(())
}
