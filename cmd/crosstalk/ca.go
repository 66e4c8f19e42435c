package main

import "github.com/spf13/cobra"

func (a *app) caCommand() *cobra.Command {
	var pathOnly bool
	cmd := &cobra.Command{
		Use:   "ca",
		Short: "Print the certificate of this install's CA",
		Long: `Print the certificate of the CA that signs intercepted TLS connections in forward
mode. It is made on first use. Have only the client under test trust it, never
the whole system.`,
		Example: `  NODE_EXTRA_CA_CERTS=$(crosstalk ca --path) node client.js`,
		Args:    between(0, 0, "crosstalk ca"),
		RunE: func(*cobra.Command, []string) error {
			ca, err := loadCA()
			if err != nil {
				return err
			}
			if pathOnly {
				a.Out.Printf("%s\n", ca.CertFile())
			} else {
				a.Out.Printf("%s", ca.PEM())
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&pathOnly, "path", false, "print the path of the certificate's file instead")
	return cmd
}
