"""The names that people give to each field's column."""

import re
from functools import lru_cache

# For each field, its names from the likeliest down. Case, spaces and punctuation do not count.
_NAMES = {
    "id": "trace_id id item_id example_id sample_id case_id ticket_id conversation_id trajectory_id"
    " record_id row_id message_id custom_id target_id doc_id question_id qid uuid uid session_id task_id"
    " request_id i idx index",
    "time": "timestamp time created_at started_at start_time datetime date_time ts date created",
    "input": "input text utterance user_message user_input input_text query message sentence sequence ticket"
    " content body prompt state request user",
    "output": "output final_answer agent_response assistant_message output_text response completion"
    " reply answer assistant agent",
    "messages": "messages conversations conversation",
    "metadata": "metadata meta",
    "dataset": "",
    "classifier": "classifier classifier_key classifier_name method judge judge_name evaluator eval_key"
    " metric_key",
    "question": "question_key question_name",
    "model": "model resolved_model model_name model_id model_version",
    "kind": "kind question_type type",
    "choice": "choice predicted prediction pred y_pred predicted_label pred_label predicted_class"
    " predicted_intent predicted_category chosen chosen_label model_label prediction_label y_hat verdict decision",
    "confidence": "confidence conf confidence_score",
    "top_probability": "top_probability top_prob top_p max_probability max_prob p_max p_top p_choice"
    " p_chosen p_pred pred_prob pred_proba prediction_score pred_score prediction_probability predicted_probability"
    " probability prob proba p logprob log_prob log_probability",
    "probabilities": "probabilities probs probas label_probabilities class_probabilities distribution"
    " top_probabilities top_probs top_k top_3 top_5 scores y_prob y_proba y_pred_proba y_pred_prob predict_proba"
    " noul p_true prob_true"
    " probability_true p_yes prob_yes logprobs log_probs log_likelihoods logits",
    "options": "options option_keys classes choices levels candidate_labels label_names labels",
    "score": "score y_score",
    "gold": "gold gold_label y_true human_label true_label ground_truth truth actual actual_label"
    " given_label correct_label true_class true_intent gold_intent gold_index gold_idx target",
    "reviewer": "reviewer annotator labeler labeller rater reviewer_name annotator_name reviewer_id annotator_id"
    " rater_id labeler_id labeled_by labelled_by annotated_by reviewed_by completed_by",
    "expected": "expected expected_label expect",
    "min_confidence": "min_confidence floor",
    "trial": "trial trial_index repeat repetition rep",
    "reason": "reason reasoning rationale explanation",
    "error": "error error_message err",
    "duration_ms": "duration_ms latency_ms elapsed_ms time_ms ms duration_s duration_seconds latency_s"
    " latency_sec latency_seconds elapsed_s seconds",
    "cost": "cost cost_usd total_cost usd",
    "input_tokens": "input_tokens prompt_tokens",
    "output_tokens": "output_tokens completion_tokens",
    "turns_omitted": "turns_omitted",
    "turns_cut": "turns_cut",
    # These mean the truth or the answer, depending on what stands beside them.
    "label": "label class intent category topic",
}


@lru_cache(maxsize=1024)
def normalize_name(name: object) -> str:
    """Drop case and punctuation, so that `Min Confidence` and `min_confidence (%)` are one name."""
    return re.sub(r"[\W_]+", "", str(name).casefold())


def words_in(name: str) -> str:
    """Split a name such as `isCorrect` or `run.top_p` into lower-case words."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).strip().lower()


NAMES = {field: [normalize_name(name) for name in names.split()] for field, names in _NAMES.items()}
_KNOWN = {name for names in NAMES.values() for name in names} | {"question", "dataset"}


def is_known_name(name: str) -> bool:
    return len(name) < 40 and normalize_name(name) in _KNOWN


def names_for(*fields: str) -> set[str]:
    return {name for field in fields for name in NAMES[field]}
