"""Which labels count, and what they prove.

People label in pieces, stop when they like and pick out interesting traces, so the labels in a database are not a
fair draw. An estimate is honest only if chance chose its labels. Six ideas arrange that:

1. **Frozen scope** (`FrozenScope`). A statement is about the results that were stored at one moment and match a
   filter. Traffic that arrives later does not join them, so the statement cannot drift. Answers that were asked for
   because of another answer are *picked*, and are in no scope.
2. **Random order.** Each trace has a permanent rank from 0 to 1, from a hash of its id. Any set of traces, read in
   rank order, is therefore a random draw from that set.
3. **Labelled prefix** (`labelled_sets.py`). A label counts when every trace ranked before it in the scope has been
   labelled or skipped too. A hand-picked label so biases nothing: it waits until the prefix reaches it. A label
   given with the model's answer in view never counts, nor does one given before an option of the version
   existed. A trace that was skipped, left blank or disputed is *unresolved*: it does not end the prefix, and a proof
   takes it to be wrong.
4. **Test** (`floor_tests.py`, `verdicts.py`). Labels whose number was fixed in advance get an exact test. Labels
   that grow until the answer is clear get a running test, which stays valid however often one looks. Labels that
   were *added* with no plan get the running test at half its level.
5. **Choice of evidence** (`choosing.py`, `periods.py`). Several samples and fully labelled sets may overlap the
   results asked about. The newest that has enough labels answers, unless it covers too little of those results or,
   for a proof, its labels were seen before the classifier was edited.
6. **Status** (`rechecking.py`, `status.py`). A floor keeps its proof, and all labels on the results that it accepts
   are tested against its target. They can confirm the floor, cast doubt on it or break it. It is stale once its
   own proof is gone.

The store leaves out the labels that never count, in its view `blind_labels`. A *referee* is another classifier whose
answers stand in for gold labels.

This package only reads. `samples` asks people for labels, and `floors`, `compare` and `rates` word the answers.
"""
