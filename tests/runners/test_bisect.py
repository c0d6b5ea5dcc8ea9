from hypothesis import given
from hypothesis import strategies as st

from normwatch.runners.bisect import search


@given(st.data())
def test_the_search_finds_the_culprit_in_any_graph_and_keeps_it_among_what_it_cannot_tell(data):
    count = data.draw(st.integers(1, 30))
    parents = {at: data.draw(st.lists(st.integers(-1, at - 1), min_size=1, max_size=2)) for at in range(count)}
    parents[count] = list(range(count))
    culprit, broken = data.draw(st.integers(0, count)), data.draw(st.sets(st.integers(0, count - 1), max_size=3))
    bad = {culprit}
    for commit, links in parents.items():
        if bad.intersection(links):
            bad.add(commit)
    assert search(parents, bad.__contains__) == [culprit]
    assert culprit in search(parents, lambda commit: None if commit in broken else commit in bad)


def test_a_line_of_1024_commits_takes_ten_steps():
    asked = []
    assert search({at: [at - 1] for at in range(1024)}, lambda at: asked.append(at) or at >= 700) == [700]
    assert len(asked) == 10
