"""Every import that the manual and the examples of release 0.1.0 show still works.

Never take a name off this list.
"""

import pytest

SHOWN = {
    "neurill.cli": """
        calibrated fit fit_runs fit_study live live_trials read_word_study replay replay_runs
        replay_trials rerun save_cleaned show_comparison spread
    """,
    "neurill.engine": """
        AdaptiveRidge Attention Boosting Choices Chunk Decoder Encoder Engine Events Feature Kernels
        Pipeline Result Ridge SVMRFE Scores Stream TooLittleData WarmStart WordDecoder WordNetwork
        WordRidge WordTrials analysis cluster_test compare_embeddings decode_attention
        default_pipeline leave_two_out mix_embeddings rank_accuracy regress_out semantics
        voxel_scores word_weights
    """,
    "neurill.engine.align": "Aligner",
    "neurill.engine.analysis": """
        COMPONENTS collapse delay evoked_average extrapolate find_peaks predictive_power
        response_power static_nonlinearity
    """,
    "neurill.engine.analysis.prediction": "PredictivePower",
    "neurill.engine.decoding": """
        BestShift Classifier Evaluation LinearSVM OnlineSVM PenalizedLDA SVMRFE TrialRecipe Trials
        clusters conjunction_map default_recipe discriminative_map evaluate named_classifier
        selective_maps train
    """,
    "neurill.engine.decoding.designs": "DESIGNS evaluate",
    "neurill.engine.decoding.maps": "conjunction_map discriminative_map selective_maps",
    "neurill.engine.decoding.rivals": "named_classifier",
    "neurill.engine.denoising": """
        BadChannels ChannelHealth DENOISERS DSS SNS Silence TSPCA VirtualSensors Withhold
        denoising_stages repeatable_components
    """,
    "neurill.engine.features": """
        Decibels Embed Envelope Filterbank Gammatone Onsets PowerLaw Smooth Tones WordRate
        word_matrix
    """,
    "neurill.engine.fmri": """
        CONFOUNDS Detrend Mask Provisional Realign SliceTiming Trim Volume ZScore brain_mask
        fmri_lags fmri_nuisance fmri_response_stages head_motion is_fmri mean_volume provisional
        to_grid
    """,
    "neurill.engine.frontend": "Frontend",
    "neurill.engine.group": "Kernels cluster_test",
    "neurill.engine.online.engine": "OnlineEngine",
    "neurill.engine.semantics": """
        BIASES Story block_test common_words concrete_selectivity concreteness_scores
        cooccurrence_counts cooccurrence_embedding fit_space geodesic_distances grounding_scores
        leave_one_day_out mixed_effects modality_alignment modality_test modality_weights
        paired_comparison principal_view propagate repeat_correlation semantic_space spectrum
        story_correlations voxels_near
    """,
    "neurill.engine.stages": """
        Boxcars Chain FIRFilter IIRFilter Impulses Notch Pick Processor Rereference Resample
        SignalProcessor Stage Standardize
    """,
    "neurill.engine.stages.base": "SignalProcessor",
    "neurill.engine.stages.fir": "CentredFIR",
    "neurill.engine.stages.iir": "Sections",
    "neurill.engine.stages.scatter": "Kernel Scatter",
    "neurill.engine.streams": "Events",
    "neurill.engine.voxelwise.words": "regress_out word_weights",
    "neurill.engine.words.comparison": "compare_embeddings",
    "neurill.engine.words.vectors": "mix_embeddings",
    "neurill.gui.messages": "Motion",
    "neurill.gui.panels": "PANELS Panel",
    "neurill.sinks": """
        methods_paragraph plot_kernels plot_maps plot_prediction plot_quality plot_scores plot_strf
        save_classifier save_result save_word_decoder words write_map write_report write_scores
    """,
    "neurill.sinks.drawing": "BLUE INK ORANGE panels title",
    "neurill.sinks.maps": "map_image write_map write_maps",
    "neurill.sinks.report": "SECTIONS Section",
    "neurill.sinks.words": "plot_accuracy plot_best_voxels plot_mismatch_overlap plot_mismatches",
    "neurill.sources": """
        ArraySignal CategoryStudy EventList Recording Run Signal common_streams find_runs from_mne
        image_embeddings load_classifier load_findings load_result load_word_decoder open_recording
        open_runs pretrained_network read_corpus read_embeddings read_events read_ratings
        read_volume read_word_trials select simulate_bold simulate_cocktail simulate_meg
        simulate_multitone simulate_nouns
    """,
    "neurill.sources.nifti": "read_volume",
    "neurill.sources.opening": "select",
    "neurill.sources.runs": "common_streams",
    "neurill.sources.simulations.categories": "CATEGORIES CategoryStudy",
    "neurill.sources.simulations.meg": "Simulation simulate_meg",
    "neurill.sources.simulations.nouns": "simulate_nouns",
}


@pytest.mark.parametrize("module", SHOWN)
def test_what_the_first_manual_imported_is_still_there(module):
    names, imported = SHOWN[module].split(), {}
    exec(f"from {module} import {', '.join(names)}", imported)
    assert set(names) <= set(imported)
