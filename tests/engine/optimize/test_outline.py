"""What may be edited in source. A variable that other work-items can see must never be."""

from rematviz_engine.fixes.outline import Outline

TEXT = """
// void hidden(int a) {
#define OPEN {
template <int N> __global__ __launch_bounds__(256) void k(const float *in, int &shared, int n) {
  const char *text = "} for (;;) {";
  const int x = threadIdx.x, y = f(x, 2);
  static int counter = 0;
  __shared__ float tile[64];
  float &alias = tile[x], bare;
  x_out = 1;
  for (int i = 0; i < n; ++i) { float inner = in[i]; }
  if (x) g(); else n = 2;
  do { n--; } while (n);
}
"""


def test_comments_strings_and_directives_are_no_code():
    outline = Outline(TEXT)
    assert [each.name for each in outline.definitions] == ["k"]
    assert [outline.line_of(each.start) for each in outline.loops] == [11, 13]


def test_only_a_work_items_own_values_are_variables():
    outline = Outline(TEXT)
    variables = {each.name: each for each in outline.variables(outline.definitions[0])}
    assert list(variables) == ["in", "n", "text", "x", "y", "inner"]
    assert TEXT.index("if (x)") not in variables["inner"].scope


def test_no_statement_goes_before_an_else_or_into_a_do():
    outline = Outline(TEXT)
    ends = outline.ends_of_statements(outline.definitions[0].body)
    following = [TEXT[outline.next_code(end) :].split()[0] for end in ends]
    assert following == ["const", "static", "__shared__", "float", "x_out", "for", "if", "do", "}"]
