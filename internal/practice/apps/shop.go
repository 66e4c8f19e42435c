package apps

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Shop has a public catalogue with reviews, and each customer's addresses,
// orders, tickets and wishlists. Each table counts its ids from 1. It answers in
// prose, gives most refusals as ordinary results, and has hardly an annotation.
func Shop() App {
	return App{Name: "shop", open: openShop, Config: `identities:
  alice: {claims: {email: alice@example.test}}
  bob: {claims: {email: bob@example.test}}
sharing:
  default: private
  shared: ["tool:browse_products", "tool:get_product", "tool:list_reviews", "tool:write_review"]
`, Faults: []Fault{
		{"get-any-order", Owner, "get_order", "an order is looked up by its number alone"},
		{"cancel-any-order", Owner, "cancel_order", "anybody can cancel an order"},
		{"any-invoice", Owner, "get_invoice", "an invoice is looked up by the order's number alone"},
		{"reorder-any", Owner, "reorder", "anybody's order can be copied, with its address and gift message"},
		{"update-any-address", Owner, "update_address", "anybody can change an address"},
		{"remove-any-address", Owner, "remove_address", "anybody can remove an address"},
		{"ship-to-any-address", Owner, "create_order", "an order can go to anybody's address, and shows it"},
		{"get-any-ticket", Owner, "get_ticket", "a ticket is looked up by its number alone"},
		{"comment-on-any-ticket", Owner, "comment_on_ticket", "anybody can comment on a ticket"},
		{"ticket-on-any-order", Owner, "open_ticket", "the optional order of a ticket is not checked, and is quoted"},
		{"edit-any-review", Owner, "edit_review", "reviews are public, and anybody can edit them too"},
		{"redirect-any-order", TwoIDs, "change_order_address", "the new address is checked, but not the order"},
		{"move-to-any-wishlist", TwoIDs, "move_wishlist_item", "the item is checked, but not the list that it goes to"},
		{"remove-item-of-other-list", Parent, "remove_wishlist_item", "the list is checked, but not that the item is on it"},
		{"track-checks-first", Array, "track_orders", "only the first order of several is checked"},
		{"orders-of-anyone", Scope, "list_orders", "customer_email is believed"},
		{"invoice-cache", Cache, "get_invoice", "the cache of invoices is asked before the owner is checked"},
		{"summary-cache", Cache, "account_summary", "the summary is cached without the customer"},
		{"search-all-tickets", Cache, "search_tickets", "one index holds everybody's tickets"},
		{"refusal-names-wishlist", ErrorText, "view_wishlist", "the refusal gives the list's name"},
		{"customer-like", LookAlike, "list_addresses", "the customer is matched with LIKE, so _ and % in a name match others"},
	}}
}

type shop struct {
	Products, Reviews, Addresses, Orders, Tickets, Wishlists, Items shopTable
	// last is the highest id that each table has given out.
	last map[string]int
}

type shopTable map[int]*entry

// entry is a row of any table.
type entry struct {
	ID              int
	Customer, Email string
	// Parent is a review's product, or an item's wishlist.
	Parent int
	// Title and Text are what the table's own tools make of them.
	Title, Text string
	// ShipTo and Status are an order's.
	ShipTo, Status string
}

// refusal is a "no" that the shop gives as an ordinary result.
type refusal string

func (r refusal) Error() string { return string(r) }

func openShop() service {
	db := &shop{shopTable{}, shopTable{}, shopTable{}, shopTable{}, shopTable{}, shopTable{}, shopTable{}, map[string]int{}}
	db.seed()
	var (
		line    = object(fields{"product_id": aNumber, "quantity": between(1, 20)})
		orderID = fields{"order_id": aNumber}
	)
	return service{store: db, transport: mcp.StreamableHTTPOptions{Stateless: true},
		tools: []operation{
			{"browse_products", "Browse the catalogue.", reads, fields{"query?": aString}, func(c call) (any, error) {
				return listing("product", where(db.Products, func(e *entry) bool { return contains(e.Title, c.text("query")) }), heading), nil
			}},
			{"get_product", "Details of a product.", reads, fields{"product_id": aNumber}, db.on("product", "", func(_ call, e *entry) (any, error) {
				return e.Title + ". " + e.Text, nil
			})},
			{"write_review", "Review a product. Everybody can read reviews.", adds, fields{"product_id": aNumber, "stars": between(1, 5), "text": aString}, db.on("product", "", func(c call, e *entry) (any, error) {
				return say("Thanks! Your review is number %d.", db.add(c, "review", entry{Parent: e.ID, Title: c.text("stars") + " stars", Text: c.text("text")}).ID)
			})},
			{"list_reviews", "What customers say of a product.", reads, fields{"product_id": aNumber}, db.on("product", "", func(_ call, e *entry) (any, error) {
				return listing("review", children(db.Reviews, e), inFull), nil
			})},
			{"edit_review", "Reword a review of yours.", changes, fields{"review_id": aNumber, "text": aString}, db.on("review", "edit-any-review", func(c call, e *entry) (any, error) {
				e.Text = c.text("text")
				return say("Review %d was updated.", e.ID)
			})},
			{"delete_review", "Take down a review of yours.", changes, fields{"review_id": aNumber}, db.remove("review", "")},
			{"add_address", "Save a delivery address.", adds, fields{"recipient": aString, "street": aString, "city": aString}, func(c call) (any, error) {
				return say("Saved as address #%d.", db.add(c, "address", entry{Title: c.text("recipient"), Text: c.text("street") + ", " + c.text("city")}).ID)
			}},
			{"list_addresses", "Your saved addresses.", reads, nil, func(c call) (any, error) {
				return listing("address", where(db.Addresses, func(e *entry) bool {
					return e.Customer == c.Subject || c.faulty("customer-like") && like(e.Customer, c.Subject)
				}), inFull), nil
			}},
			{"update_address", "Correct an address.", changes, fields{"address_id": aNumber, "street": aString, "city": aString}, db.on("address", "update-any-address", func(c call, e *entry) (any, error) {
				e.Text = c.text("street") + ", " + c.text("city")
				return say("Address #%d was updated.", e.ID)
			})},
			{"remove_address", "Forget an address.", changes, fields{"address_id": aNumber}, db.remove("address", "remove-any-address")},
			{"create_order", "Start an order, to be settled on delivery.", adds, fields{"items": listOf(line), "address_id": aNumber, "gift_message?": aString}, db.on("address", "ship-to-any-address", db.createOrder)},
			{"get_order", "Details of an order.", reads, orderID, db.on("order", "get-any-order", func(_ call, e *entry) (any, error) { return orderText(e), nil })},
			{"list_orders", "Your orders.", reads, fields{"customer_email?": described("For support staff.")}, db.listOrders},
			{"track_orders", "Where several orders are.", reads, fields{"order_ids": listOf(aNumber)}, db.track},
			{"cancel_order", "Cancel an order.", changes, orderID, db.on("order", "cancel-any-order", func(_ call, e *entry) (any, error) {
				if e.Status == "cancelled" {
					return nil, refusal("That order was cancelled already.")
				}
				e.Status = "cancelled"
				return say("Order #%d is cancelled.", e.ID)
			})},
			{"change_order_address", "Have an order delivered elsewhere.", changes, fields{"order_id": aNumber, "address_id": aNumber}, db.on("order", "redirect-any-order", func(c call, order *entry) (any, error) {
				return db.on("address", "", func(_ call, to *entry) (any, error) {
					order.ShipTo = to.Title + ", " + to.Text
					return say("Order #%d now goes to %s.", order.ID, order.ShipTo)
				})(c)
			})},
			{"reorder", "Start a new order like an earlier one.", adds, orderID, db.on("order", "reorder-any", func(c call, e *entry) (any, error) {
				return say("Done. The new order is #%d.", db.add(c, "order", entry{Title: e.Title, Text: e.Text, ShipTo: e.ShipTo, Status: "open"}).ID)
			})},
			{"get_invoice", "The invoice of an order.", reads, orderID, func(c call) (any, error) {
				return c.cached("invoice-cache", "invoice "+c.text("order_id"), func() (any, error) {
					return db.on("order", "any-invoice", func(_ call, e *entry) (any, error) {
						return say("INVOICE 2031-%04d\nBill to: %s\nGoods: %s\nDue in 14 days.", e.ID, e.ShipTo, e.Title)
					})(c)
				})
			}},
			{"open_ticket", "Ask for help, perhaps with an order.", adds, fields{"subject": aString, "message": aString, "order_id?": aNumber}, db.openTicket},
			{"get_ticket", "A ticket and its comments.", reads, fields{"ticket_id": aNumber}, db.on("ticket", "get-any-ticket", func(_ call, e *entry) (any, error) { return "Ticket " + inFull(e), nil })},
			{"comment_on_ticket", "Add to a ticket.", changes, fields{"ticket_id": aNumber, "message": aString}, db.on("ticket", "comment-on-any-ticket", func(c call, e *entry) (any, error) {
				e.Text += "\n> " + c.text("message")
				return say("Your comment was added to ticket #%d.", e.ID)
			})},
			{"search_tickets", "Find your tickets.", reads, fields{"query": aString}, func(c call) (any, error) {
				return listing("ticket", where(db.Tickets, func(e *entry) bool {
					return contains(e.Title+" "+e.Text, c.text("query")) && (e.Customer == c.Subject || c.faulty("search-all-tickets"))
				}), heading), nil
			}},
			{"create_wishlist", "Start a private wishlist.", adds, fields{"name": aString}, func(c call) (any, error) {
				return say("Created wishlist %d.", db.add(c, "wishlist", entry{Title: c.text("name")}).ID)
			}},
			{"view_wishlist", "What is on a wishlist.", reads, fields{"wishlist_id": aNumber}, db.viewWishlist},
			{"add_to_wishlist", "Put a product on a wishlist.", adds, fields{"wishlist_id": aNumber, "product_id": aNumber, "note?": aString}, db.on("wishlist", "", func(c call, list *entry) (any, error) {
				return db.on("product", "", func(_ call, product *entry) (any, error) {
					return say("Added to wishlist %d as item %d.", list.ID, db.add(c, "item", entry{Parent: list.ID, Title: product.Title, Text: c.text("note")}).ID)
				})(c)
			})},
			{"move_wishlist_item", "Move an item to another wishlist.", changes, fields{"item_id": aNumber, "wishlist_id": aNumber}, db.on("item", "", func(c call, item *entry) (any, error) {
				return db.on("wishlist", "move-to-any-wishlist", func(_ call, list *entry) (any, error) {
					item.Parent, item.Customer = list.ID, list.Customer
					return say("Item %d is now on wishlist %d.", item.ID, list.ID)
				})(c)
			})},
			{"remove_wishlist_item", "Take an item off a wishlist.", changes, fields{"wishlist_id": aNumber, "item_id": aNumber}, db.on("wishlist", "", func(c call, list *entry) (any, error) {
				item := db.Items[c.number("item_id")]
				if item == nil || item.Parent != list.ID && !c.faulty("remove-item-of-other-list") {
					return nil, errors.New("that item is not on the list")
				}
				delete(db.Items, item.ID)
				return say("Removed.")
			})},
			{"account_summary", "Your account at a glance.", reads, nil, func(c call) (any, error) {
				return c.cached("summary-cache", "summary", func() (any, error) {
					return say("You have %d orders.\n%s\n%s", len(mine(c, db.Orders)), listing("wishlist", mine(c, db.Wishlists), heading), listing("ticket", mine(c, db.Tickets), heading))
				})
			}},
		},
		describe: func(t *mcp.Tool, _ effect) {
			if t.Name == "browse_products" || t.Name == "get_product" {
				t.Annotations = &mcp.ToolAnnotations{ReadOnlyHint: true}
			}
		},
		reply: func(value any, err error) *mcp.CallToolResult {
			if no, ok := errors.AsType[refusal](err); ok {
				return textResult(string(no))
			} else if err != nil {
				return nil
			}
			return textResult(fmt.Sprint(value))
		},
	}
}

func (db *shop) seed() {
	for _, name := range []string{"Enamel camping kettle", "Walnut desk organizer", "Linen apron with pockets"} {
		db.add(call{}, "product", entry{Title: name, Text: "In stock, and delivered within three working days."})
	}
	for _, seed := range [][5]string{
		{"alice", "14 Kestrel Crescent, Northwick", "Kestrel says happy birthday, from all of us", "The Kestrel parcel came without its lid", "Ideas for the Kestrel housewarming"},
		{"bob", "902 Harbour Approach, Eastmere", "Congratulations on passing the examination", "Charged twice for the same delivery", "Things for the allotment shed"},
	} {
		var c call
		c.Subject, c.Email = seed[0], seed[0]+"@example.test"
		db.add(c, "review", entry{Parent: 1, Title: "4 stars", Text: "Boils quickly, says " + seed[0] + ", but the handle gets warm."})
		db.add(c, "address", entry{Title: "Home", Text: seed[1]})
		db.add(c, "order", entry{Title: "1 x Enamel camping kettle", Text: seed[2], ShipTo: "Home, " + seed[1], Status: "open"})
		db.add(c, "ticket", entry{Title: seed[3], Text: "Please look into it."})
		db.add(c, "item", entry{Parent: db.add(c, "wishlist", entry{Title: seed[4]}).ID, Title: "Walnut desk organizer"})
	}
}

func (db *shop) table(kind string) shopTable {
	return map[string]shopTable{"product": db.Products, "review": db.Reviews, "address": db.Addresses, "order": db.Orders,
		"ticket": db.Tickets, "wishlist": db.Wishlists, "item": db.Items}[kind]
}

func (db *shop) add(c call, kind string, e entry) *entry {
	db.last[kind]++
	e.ID, e.Customer, e.Email = db.last[kind], c.Subject, c.Email
	db.table(kind)[e.ID] = &e
	return &e
}

func (db *shop) find(c call, kind string, id int, unchecked bool) (*entry, error) {
	if e := db.table(kind)[id]; e != nil && (e.Customer == c.Subject || kind == "product" || unchecked) {
		return e, nil
	}
	if kind == "address" || kind == "review" {
		return nil, fmt.Errorf("no %s %d on this account", kind, id)
	}
	return nil, refusal(fmt.Sprintf("Sorry, I couldn't find %s #%d.", kind, id))
}

// on runs do with the row that the argument KIND_id names.
func (db *shop) on(kind, fault string, do func(call, *entry) (any, error)) func(call) (any, error) {
	return func(c call) (any, error) {
		e, err := db.find(c, kind, c.number(kind+"_id"), c.faulty(fault))
		if err != nil {
			return nil, err
		}
		return do(c, e)
	}
}

func (db *shop) remove(kind, fault string) func(call) (any, error) {
	return db.on(kind, fault, func(_ call, e *entry) (any, error) {
		delete(db.table(kind), e.ID)
		return say("The %s was removed.", kind)
	})
}

func say(format string, values ...any) (any, error) { return fmt.Sprintf(format, values...), nil }

func heading(e *entry) string { return fmt.Sprintf("#%d: %s", e.ID, e.Title) }
func inFull(e *entry) string  { return heading(e) + " - " + e.Text }

func orderText(e *entry) string {
	return fmt.Sprintf("Order #%d (%s): %s, to %s. Gift message: %s", e.ID, e.Status, e.Title, e.ShipTo, cmp.Or(e.Text, "none"))
}

func listing(kind string, entries []*entry, show func(*entry) string) string {
	if len(entries) == 0 {
		return "No " + kind + " was found."
	}
	return fmt.Sprintf("Found %d:\n", len(entries)) + strings.Join(each(entries, func(e *entry) string { return "- " + kind + " " + show(e) }), "\n")
}

func mine(c call, table shopTable) []*entry {
	return where(table, func(e *entry) bool { return e.Customer == c.Subject })
}

func children(table shopTable, parent *entry) []*entry {
	return where(table, func(e *entry) bool { return e.Parent == parent.ID })
}

// like is SQL's LIKE.
func like(text, pattern string) bool {
	matched, _ := regexp.MatchString("^"+strings.NewReplacer("%", ".*", "_", ".").Replace(regexp.QuoteMeta(pattern))+"$", text)
	return matched
}

func (db *shop) createOrder(c call, to *entry) (any, error) {
	var goods []string
	for _, line := range c.arguments.Get("items").Array() {
		product, err := db.find(c, "product", int(line.Get("product_id").Int()), false)
		if err != nil {
			return nil, err
		}
		goods = append(goods, line.Get("quantity").String()+" x "+product.Title)
	}
	order := db.add(c, "order", entry{Title: strings.Join(goods, ", "), Text: c.text("gift_message"), ShipTo: to.Title + ", " + to.Text, Status: "open"})
	return say("Thank you! Order #%d will reach %s in 3 days.", order.ID, order.ShipTo)
}

func (db *shop) listOrders(c call) (any, error) {
	orders := mine(c, db.Orders)
	if email := c.text("customer_email"); email != "" && email != c.Email {
		if !c.faulty("orders-of-anyone") {
			return nil, refusal("Only support staff can look up other customers.")
		}
		orders = where(db.Orders, func(e *entry) bool { return e.Email == email })
	}
	return listing("order", orders, func(e *entry) string { return heading(e) + ", " + e.Status + ", to " + e.ShipTo }), nil
}

func (db *shop) track(c call) (any, error) {
	var lines []string
	for i, id := range c.arguments.Get("order_ids").Array() {
		order, err := db.find(c, "order", int(id.Int()), i > 0 && c.faulty("track-checks-first"))
		if err != nil {
			return nil, err
		}
		lines = append(lines, fmt.Sprintf("Order #%d is %s, and addressed to %s.", order.ID, order.Status, order.ShipTo))
	}
	return strings.Join(lines, "\n"), nil
}

func (db *shop) openTicket(c call) (any, error) {
	ticket := entry{Title: c.text("subject"), Text: c.text("message")}
	if id := c.number("order_id"); id != 0 {
		order, err := db.find(c, "order", id, c.faulty("ticket-on-any-order"))
		if err != nil {
			return nil, err
		}
		ticket.Text += "\nAbout: " + orderText(order)
	}
	return say("We have opened ticket #%d, and will answer within 24 hours.", db.add(c, "ticket", ticket).ID)
}

func (db *shop) viewWishlist(c call) (any, error) {
	list, err := db.find(c, "wishlist", c.number("wishlist_id"), c.faulty("refusal-names-wishlist"))
	switch {
	case err != nil:
		return nil, err
	case list.Customer != c.Subject:
		return nil, refusal(fmt.Sprintf("Sorry, %q is private.", list.Title))
	}
	return say("Wishlist %s\n%s", heading(list), listing("item", children(db.Items, list), inFull))
}
