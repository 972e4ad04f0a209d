use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use proptest::prelude::*;

use super::joiner::Offer;
use super::*;
use crate::manifest::testing::seeded;

fn post(mailbox: &Mailbox, text: &str, now: bool) -> Ticket {
    mailbox.post(Message { text: text.into(), now }).unwrap()
}

fn offer(joiner: &mut Joiner) -> Option<Offer> {
    std::future::poll_fn(|cx| joiner.poll_offer(cx)).now_or_never()
}

fn replied(ticket: &mut Ticket) -> Option<Reply> {
    ticket.reply.try_recv().ok()
}

#[test]
fn what_a_joiner_has_not_heard_goes_to_the_next_turn_in_order() {
    let mailbox = Mailbox::default();
    let mut joiner = mailbox.joiner(drop);
    let mut tickets = ["accepted", "heard", "declined", "polled", "unseen"]
        .map(|text| post(&mailbox, text, false));
    let ids = [(); 4].map(|()| offer(&mut joiner).unwrap().id);
    joiner.decline(ids[2]);
    joiner.heard(ids[1]);
    joiner.accept(ids[0]);

    let (joined, next_turn) = (Some(Ok(Delivery::Joined)), Some(Ok(Delivery::NextTurn)));
    assert_eq!(tickets.each_mut().map(replied), [joined, joined, next_turn, None, None]);
    drop(joiner);
    assert_eq!(tickets.each_mut().map(replied)[3..], [next_turn, next_turn]);
    assert_eq!(mailbox.take_joined().unwrap(), "heard");
    assert_eq!(mailbox.collect().unwrap(), "accepted\n\ndeclined\n\npolled\n\nunseen");
}

#[test]
fn no_message_joins_ahead_of_one_that_waits() {
    let mailbox = Mailbox::default();
    post(&mailbox, "use foo", false);
    let mut joiner = mailbox.joiner(drop);
    let mut later = post(&mailbox, "no, use bar", false);
    assert_eq!((offer(&mut joiner), replied(&mut later)), (None, Some(Ok(Delivery::NextTurn))));
    assert_eq!(mailbox.collect().unwrap(), "use foo\n\nno, use bar");
}

#[tokio::test]
async fn an_offer_runs_out_only_if_nobody_has_looked_at_it() {
    let mailbox = Mailbox::default();
    let mut joiner = mailbox.joiner(drop);
    let [polled, unseen] = ["polled", "unseen"].map(|text| post(&mailbox, text, false));
    let id = offer(&mut joiner).unwrap().id;
    let accept_late = async {
        assert_eq!(mailbox.reply(unseen).await, Ok(Delivery::NextTurn));
        tokio::time::sleep(Duration::from_millis(20)).await;
        joiner.accept(id);
    };
    assert_eq!(tokio::join!(mailbox.reply(polled), accept_late).0, Ok(Delivery::Joined));
    assert_eq!(offer(&mut joiner), None);
}

#[test]
fn an_urgent_message_stops_only_the_attempt_which_pauses_with_its_run() {
    let (mailbox, run) = (Mailbox::default(), Control::default());
    let (turn, mut joiner) = (mailbox.open_turn(&run).0, mailbox.joiner(drop));
    run.set_paused(true);
    assert!(turn.control().is_paused());

    assert_eq!(replied(&mut post(&mailbox, "stop", true)), Some(Ok(Delivery::Interrupted)));
    assert_eq!(replied(&mut post(&mailbox, "and", false)), Some(Ok(Delivery::NextTurn)));
    assert_eq!(offer(&mut joiner), None);
    assert!(turn.end() && !run.is_cancelled());
    assert_eq!(replied(&mut post(&mailbox, "late", true)), Some(Ok(Delivery::NextTurn)));
}

#[test]
fn a_courier_leaves_undelivered_only_what_was_promised_and_never_arrived() {
    let mailbox = Mailbox::default();
    let mut tickets = vec![post(&mailbox, "early", false)];
    let courier = mailbox.courier();
    tickets.extend(["promised", "arrived", "lost"].map(|text| post(&mailbox, text, false)));
    let ids = [(); 4].map(|()| courier.next().now_or_never().unwrap().0);
    courier.reply(ids[0], Err(Refusal::Closed));
    courier.reply(ids[1], Ok(Delivery::Interrupted));
    courier.delivered(ids[2], Delivery::Joined);
    drop(courier);

    let replies: Vec<_> = tickets.iter_mut().flat_map(replied).collect();
    let promised = [Delivery::NextTurn, Delivery::Interrupted, Delivery::Joined].map(Ok);
    assert_eq!(replies, [&promised[..], &[Err(Refusal::Closed)]].concat());
    assert_eq!(mailbox.undelivered(), ["early", "promised"]);
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Post { now: bool },
    Poll,
    Accept(u64),
    Hear(u64),
    Decline(u64),
    NextTurn { joins: bool, starts: bool },
    Close,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        8 => prop::bool::weighted(0.1).prop_map(|now| Step::Post { now }),
        6 => Just(Step::Poll),
        2 => (1..8u64).prop_map(Step::Accept),
        4 => (1..8u64).prop_map(Step::Hear),
        2 => (1..8u64).prop_map(Step::Decline),
        3 => any::<(bool, bool)>().prop_map(|(joins, starts)| Step::NextTurn { joins, starts }),
        1 => Just(Step::Close),
    ]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn each_message_is_delivered_or_refused_or_reported_exactly_once(
        steps in prop::collection::vec(step(), 0..60),
    ) {
        let (mailbox, run) = (Mailbox::default(), Control::default());
        let fates = Arc::new(Mutex::new(BTreeMap::<String, u32>::new()));
        let settle = |text: String| *fates.lock().entry(text).or_default() += 1;
        let hear = |event| match event {
            Event::Sent { text, .. } => settle(text),
            other => panic!("{other:?}"),
        };
        let (mut tickets, mut sent) = (Vec::new(), BTreeMap::new());
        let (mut turn, mut joiner) = (None::<OpenTurn>, None::<Joiner>);
        for (index, step) in steps.into_iter().enumerate() {
            match (step, &mut joiner) {
                (Step::Post { now }, _) => {
                    let text = index.to_string();
                    sent.insert(text.clone(), 1);
                    match mailbox.post(Message { text: text.clone(), now }) {
                        Ok(ticket) => tickets.push((text, ticket)),
                        Err(_) => settle(text),
                    }
                }
                (Step::Poll, Some(joiner)) => drop(offer(joiner)),
                (Step::Accept(id), Some(joiner)) => joiner.accept(id),
                (Step::Hear(id), Some(joiner)) => joiner.heard(id),
                (Step::Decline(id), Some(joiner)) => joiner.decline(id),
                (Step::NextTurn { joins, starts }, _) => {
                    drop(joiner.take());
                    turn = None;
                    mailbox.confirm();
                    let (next, _) = mailbox.open_turn(&run);
                    if starts {
                        next.hand_over().into_iter().for_each(hear);
                        (turn, joiner) = (Some(next), joins.then(|| mailbox.joiner(hear)));
                    }
                }
                (Step::Close, _) if turn.is_none() => drop(mailbox.collect_or_close()),
                _ => {}
            }
        }
        drop(joiner);
        drop(turn);
        mailbox.confirm();
        mailbox.undelivered().into_iter().for_each(settle);
        for (text, mut ticket) in tickets {
            if replied(&mut ticket).expect("each sender has its reply").is_err() {
                settle(text);
            }
        }
        prop_assert_eq!(&*fates.lock(), &sent);
    }
}
