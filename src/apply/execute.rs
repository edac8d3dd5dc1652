//! Takes the steps of a plan.

use super::effect::Step;
use super::error::StepError;
use super::other_writers;
use super::pass::Pass;

impl Pass {
    /// Takes one step: runs an effect, or calls the API server.
    pub async fn take(&self, step: Step) -> Result<(), StepError> {
        match step {
            Step::Effect(effect) => (effect.run)(self.clone()).await,
            step => other_writers::take(self, step).await,
        }
    }

    /// Takes the sequences one after another, and returns the first failure.
    ///
    /// A failure stops only its own sequence. A conflict stops them all, as the whole plan is stale.
    pub async fn take_all(&self, sequences: Vec<Vec<Step>>) -> Result<(), StepError> {
        let mut first_failure = None;
        for sequence in sequences {
            let Err(error) = self.take_sequence(sequence).await else { continue };
            let is_stale = matches!(error, StepError::Stale);
            if first_failure.is_none() {
                first_failure = Some(error);
            }
            if is_stale {
                break;
            }
        }
        match first_failure {
            Some(failure) => Err(failure),
            None => Ok(()),
        }
    }

    async fn take_sequence(&self, sequence: Vec<Step>) -> Result<(), StepError> {
        for step in sequence {
            tracing::debug!(subject = %self.subject, "{step}");
            self.take(step).await?;
        }
        Ok(())
    }
}
