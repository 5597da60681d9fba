/* What the report must say about the simulation: a line for each, in two files of its folder.
 * The text must outlive the process. Neither function takes a lock. */
#ifndef WO_SIM_NOTES_H
#define WO_SIM_NOTES_H

/* A call that the program made and the simulator could not answer. */
void wo_sim_unmodelled(const char *call);
/* Memory whose size only the real library knows. */
void wo_sim_guessed(const char *memory);

#endif
