package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/console"
	"github.com/crosstalk/crosstalk/internal/spelling"
	"github.com/crosstalk/crosstalk/rules"
)

func (a *app) rulesCommand() *cobra.Command {
	return &cobra.Command{
		Use:       "rules [ID]",
		Short:     "List the rules, or explain one and how to fix a server that breaks it",
		Long:      "List the rules, or explain one and how to fix a server that breaks it.\nID is a rule's id, a class or an XID number.",
		Example:   "  crosstalk rules\n  crosstalk rules delegation/actor\n  crosstalk rules XID-13",
		Args:      between(0, 1, "crosstalk rules data/read"),
		ValidArgs: append(classNames(), ruleIDs()...),
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				a.listRules()
				return nil
			}
			return a.explain(args[0])
		},
	}
}

func (a *app) listRules() {
	width := 0
	for _, id := range ruleIDs() {
		width = max(width, len(id))
	}
	for _, class := range rules.Classes() {
		a.Out.Printf("%s: %s\n", a.Out.Paint(console.Strong, classTitle(class)), class.Crosses)
		for _, rule := range class.Rules {
			a.Out.Printf("  %-*s  %s\n", width, rule.ID, rule.Holds)
		}
		a.Out.Printf("\n")
	}
	a.Out.Printf("\"crosstalk rules ID\" explains a rule and how to fix a server that breaks it.\n")
}

func (a *app) explain(id string) error {
	shown := 0
	for _, class := range rules.Classes() {
		for _, rule := range class.Rules {
			if !isNamed(class, id) && !strings.EqualFold(id, rule.ID) {
				continue
			}
			if shown++; shown > 1 {
				a.Out.Printf("\n")
			}
			a.explainRule(class, rule)
		}
	}
	if shown > 0 {
		return nil
	}
	hint := `"crosstalk rules" lists them`
	if nearest, likely := spelling.Nearest(id, append(ruleIDs(), classNames()...)); likely {
		hint = fmt.Sprintf("did you mean %q? %s", nearest, hint)
	}
	return fmt.Errorf("there is no rule or class %.60q\nhint: %s", id, hint)
}

func (a *app) explainRule(class rules.Class, rule rules.Rule) {
	numbers := fmt.Sprintf("CWE-%d", rule.CWE)
	if class.XID != "" {
		numbers = class.XID + ", " + numbers
	}
	a.Out.Printf("%s (%s)\n", a.Out.Paint(console.Strong, rule.ID), numbers)
	for _, part := range [][2]string{{"What must hold", rule.Holds}, {"How a breach is seen", rule.Doc}, {"Fix", rule.Fix}, {"In the spec", rule.Spec}} {
		a.Out.Printf("\n  %s\n", a.Out.Paint(console.Strong, part[0]))
		a.Out.Paragraph("    ", part[1])
	}
}

func classTitle(class rules.Class) string {
	if class.XID == "" {
		return class.Name
	}
	return class.Name + " (" + class.XID + ")"
}

func isNamed(class rules.Class, name string) bool {
	return strings.EqualFold(name, class.Name) || class.XID != "" && strings.EqualFold(name, class.XID)
}

// findClasses looks up the classes that a command line names, each once.
func findClasses(names []string) ([]string, error) {
	var found []string
	seen := map[string]bool{}
	for name := range strings.FieldsSeq(strings.ReplaceAll(strings.Join(names, " "), ",", " ")) {
		class, err := findClass(name)
		if err != nil {
			return nil, err
		}
		if !seen[class] {
			seen[class] = true
			found = append(found, class)
		}
	}
	return found, nil
}

func findClass(name string) (string, error) {
	for _, class := range rules.Classes() {
		if isNamed(class, name) {
			return class.Name, nil
		}
	}
	if strings.Contains(name, "://") {
		return "", errors.New("a URL stands where a leak class should\nhint: the server's URL goes after --target, or under target in the config")
	}
	return "", fmt.Errorf("there is no leak class %.60q\nhint: %s", name, spelling.Hint(name, classNames()))
}

func classNames() (names []string) {
	for _, class := range rules.Classes() {
		names = append(names, class.Name)
	}
	return names
}

func ruleIDs() (ids []string) {
	for _, class := range rules.Classes() {
		for _, rule := range class.Rules {
			ids = append(ids, rule.ID)
		}
	}
	return ids
}
