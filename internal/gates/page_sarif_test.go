//go:build gates

package gates

import (
	"bytes"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/crosstalk/crosstalk/analyzers"
	"github.com/crosstalk/crosstalk/analyzers/report"
	"github.com/crosstalk/crosstalk/rules"
)

func validateSARIF(t *testing.T, log []byte) error {
	t.Helper()
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	schema, err := compiler.Compile(need(t, cached("sarif-2.1.0.json"), "page-install.sh"))
	if err != nil {
		t.Fatal(err)
	}
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(log))
	if err != nil {
		t.Fatal(err)
	}
	return schema.Validate(doc)
}

func TestSARIFMatchesTheOASISSchema(t *testing.T) {
	clean := &analyzers.Result{Verdict: analyzers.OK}
	for _, class := range rules.Classes() {
		for _, rule := range class.Rules {
			clean.Rules = append(clean.Rules, analyzers.RuleResult{ID: rule.ID, Class: class.Name, XID: class.XID, Verdict: analyzers.OK})
		}
	}
	for name, r := range map[string]*analyzers.Result{"leaks": pageSample(t), "clean": clean, "no traffic": {Verdict: analyzers.Inconclusive}} {
		for _, config := range []string{"", "a:b/my [test] config é.yaml", t.TempDir()} {
			var log bytes.Buffer
			if err := report.SARIF(&log, r, report.Options{ConfigPath: config}); err != nil {
				t.Fatal(err)
			}
			if err := validateSARIF(t, log.Bytes()); err != nil {
				t.Errorf("%s in %q: %v", name, config, err)
			}
			if validateSARIF(t, bytes.ReplaceAll(log.Bytes(), []byte(`"level"`), []byte(`"rank"`))) == nil {
				t.Errorf("%s: the schema accepts a damaged log too", name)
			}
		}
	}
}
