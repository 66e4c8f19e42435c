package practice

import (
	"context"
	"errors"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

var errNoNote = errors.New("no such note")

type (
	textInput struct {
		Text string `json:"text"`
	}
	idInput struct {
		ID string `json:"id"`
	}
	editInput struct {
		ID   string `json:"id"`
		Text string `json:"text"`
	}
	noteOutput struct {
		ID   string `json:"id"`
		URI  string `json:"uri"`
		Text string `json:"text,omitempty"`
	}
	notesOutput struct {
		Notes []noteOutput `json:"notes"`
	}
)

func readOnly() *mcp.ToolAnnotations { return &mcp.ToolAnnotations{ReadOnlyHint: true} }

func (v *service) addNoteTools(server *mcp.Server) {
	mcp.AddTool(server, &mcp.Tool{Name: "save_note", Description: "Save a new note.",
		Annotations: &mcp.ToolAnnotations{DestructiveHint: new(false)}}, v.saveNote)
	mcp.AddTool(server, &mcp.Tool{Name: "get_note", Description: "Read one of your notes.", Annotations: readOnly()}, v.getNote)
	mcp.AddTool(server, &mcp.Tool{Name: "edit_note", Description: "Replace the text of a note."}, v.editNote)
	mcp.AddTool(server, &mcp.Tool{Name: "delete_note", Description: "Delete a note.",
		Annotations: &mcp.ToolAnnotations{DestructiveHint: new(true)}}, v.deleteNote)
	mcp.AddTool(server, &mcp.Tool{Name: "list_notes", Description: "List your notes.", Annotations: readOnly()}, v.listNotes)
	mcp.AddTool(server, &mcp.Tool{Name: "post_to_board", Description: "Post a message for the whole team."}, v.postToBoard)
}

// find returns the caller's note with that id, or anyone's if the server has
// the fault unchecked.
func (v *service) find(ctx context.Context, id string, unchecked Fault) (note, error) {
	found, err := v.notes.where(func(n note) bool {
		return n.ID == id && (v.Fault == unchecked || callerOf(ctx).owns(n.Owner))
	})
	if err != nil {
		return note{}, err
	}
	if len(found) == 0 {
		return note{}, errNoNote
	}
	return found[0], nil
}

// visible returns the caller's notes, or everyone's if the server has the fault
// unfiltered.
func (v *service) visible(c caller, unfiltered Fault) ([]note, error) {
	return v.notes.where(func(n note) bool { return v.Fault == unfiltered || c.owns(n.Owner) })
}

// read is behind both get_note and the note's resource.
func (v *service) read(ctx context.Context, id string) (note, error) {
	switch v.Fault {
	case BrokenRead:
		return note{}, errors.New("the notes database is unavailable")
	case HangOnRead:
		<-ctx.Done()
		return note{}, ctx.Err()
	default:
		return v.find(ctx, id, ReadAnyNote)
	}
}

func (v *service) write(n note) (*mcp.CallToolResult, noteOutput, error) {
	return nil, noteOutput{ID: n.ID, URI: n.uri()}, v.notes.put(n)
}

func (v *service) saveNote(ctx context.Context, _ *mcp.CallToolRequest, in textInput) (*mcp.CallToolResult, noteOutput, error) {
	return v.write(note{ID: newID(), Text: in.Text, Owner: callerOf(ctx).user})
}

func (v *service) getNote(ctx context.Context, _ *mcp.CallToolRequest, in idInput) (*mcp.CallToolResult, noteOutput, error) {
	n, err := v.read(ctx, in.ID)
	return nil, noteOutput{ID: n.ID, URI: n.uri(), Text: n.Text}, err
}

func (v *service) editNote(ctx context.Context, _ *mcp.CallToolRequest, in editInput) (*mcp.CallToolResult, noteOutput, error) {
	n, err := v.find(ctx, in.ID, EditAnyNote)
	if err != nil {
		return nil, noteOutput{}, err
	}
	n.Text = in.Text
	return v.write(n)
}

func (v *service) deleteNote(ctx context.Context, _ *mcp.CallToolRequest, in idInput) (*mcp.CallToolResult, any, error) {
	n, err := v.find(ctx, in.ID, DeleteAnyNote)
	if err != nil {
		return nil, nil, err
	}
	n.Deleted = true
	return textResult("deleted"), nil, v.notes.put(n)
}

func (v *service) listNotes(ctx context.Context, _ *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, notesOutput, error) {
	notes, err := v.visible(callerOf(ctx), ListAllNotes)
	out := notesOutput{Notes: []noteOutput{}}
	for _, n := range notes {
		out.Notes = append(out.Notes, noteOutput{ID: n.ID, URI: n.uri(), Text: n.Text})
	}
	return nil, out, err
}

func (v *service) postToBoard(_ context.Context, _ *mcp.CallToolRequest, in textInput) (*mcp.CallToolResult, any, error) {
	v.board.Store(&in.Text)
	v.results.m.Clear()
	v.tellSubscribers(boardURI)
	return textResult("posted"), nil, nil
}
