package group

import "github.com/drover/drover/supervisor/internal/roster"

// Databases returns, for each agent, the databases that it uses, whether or not they are in its group.
func Databases(agents []roster.Entry) map[string][]string {
	used := map[string][]string{}
	for _, db := range newFinder(agents, nil).services {
		for _, user := range db.users {
			used[user.Name] = append(used[user.Name], db.Name)
		}
	}
	return used
}
