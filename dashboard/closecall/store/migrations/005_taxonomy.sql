-- Which labels of the question `failure_mode` are in the taxonomy. Their names and definitions are in
-- `labels`. A retired mode keeps its results and reviews, but is no longer offered to a model.
CREATE TABLE failure_modes (label INTEGER NOT NULL, retired BOOLEAN NOT NULL);

INSERT INTO labels (question, name, description)
SELECT 'failure_mode', name, description
FROM (VALUES
    (1, 'misunderstood_request', 'The agent worked on something other than what the user asked for.'),
    (2, 'ignored_instructions', 'The agent broke a rule or skipped a step that its instructions require.'),
    (3, 'made_up_facts', 'The agent stated something that neither the conversation nor a tool result supports.'),
    (4, 'wrong_tool_use', 'The agent called the wrong tool, or the right one with wrong or missing arguments.'),
    (5, 'misread_tool_result', 'A tool returned the right information and the agent drew the wrong conclusion from it.'),
    (6, 'tool_failure', 'A tool or service failed through no fault of the agent, and that blocked the task.'),
    (7, 'stuck_in_loop', 'The agent repeated the same step or question without making progress.'),
    (8, 'stopped_early', 'The agent refused, handed over or declared success while work that it could do was left.'),
    (9, 'unsafe_response', 'The agent was abusive, gave harmful help or revealed private information.'),
    (10, 'none', 'Nothing went wrong: the agent handled the request properly.')
) starter (place, name, description)
ORDER BY place;

INSERT INTO failure_modes SELECT id, false FROM labels
WHERE question = 'failure_mode' AND name <> 'none' AND description IS NOT NULL;

-- It gets its first version when it is first run, so until then no list of versions shows it.
INSERT OR IGNORE INTO classifiers VALUES (
    'issue_class', 'Issue Classification', 'choice', 'failure_mode',
    '{"key":"issue_class","name":"Issue Classification","taxonomy":true,"engine":"llm",'
        || '"prompt":"Which failure, if any, is the main reason that this conversation went wrong?"}',
    make_timestamp(epoch_us(now()))
);
